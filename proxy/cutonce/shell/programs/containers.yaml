# Containers and Kubernetes.

docker podman nerdctl docker-compose podman-compose:
  options: -H --host --context --file --project-name --project-directory --profile --env-file --format --filter
  rules:
    - reversible: [exec, container exec]
      options: -e -u -w --env --user --workdir
      runs: 2
      where: remote
    - reversible: [compose exec|run]
      options: -f -p -e -u -w -v --env --user --workdir --entrypoint --name
      runs: 2
      where: remote
    - reversible: [run -v|--volume|--mount|--volumes-from|--privileged, container run -v|--volume|--mount]
      options: &run >-
        -e -p -v -u -w -m -h -l --env --publish --volume --mount --volumes-from --name --network --net --user --workdir
        --entrypoint --platform --memory --cpus --gpus --label --restart --add-host --cap-add --shm-size --hostname
      runs: 2
      where: remote
    - {reversible: [run, container run], options: *run, runs: 2, where: container}
    - destructive: [volume rm|remove|prune, system reset, ... down|rm|prune -v|--volumes]
      reason: deletes volumes
    # What `compose` removes, the project's own files make again.
    - destructive: [rm, container|pod rm|remove, system|container|pod prune]
      reason: deletes containers, and the files that only they hold
    - {destructive: [push, image|compose|manifest push, ... build --push], reason: publishes an image}
    - destructive: [stack|service|secret|config|node|machine rm|remove, swarm leave]
    - reversible: [compose config -o|--output]
    - read:
        - ps|images|logs|inspect|info|version|stats|top|port|history|search|diff|events
        - container|image|volume|network|context|system|buildx|service|node ls|list|ps|inspect|logs|df|info|history|show
    - {read: [compose ps|logs|ls|top|images|version|config, ps|logs], options: -f -p}
    - {reversible: cp, overwrites: last, hosts: true}
    - reversible:
        - build|buildx|builder|pull|tag|start|stop|restart|kill|rmi|create|login|logout|save|load|commit|up|down
        - compose|container|image|network|volume|context
kubectl oc k microk8s.kubectl:
  options: >-
    -n -c -l -o -f= -k -p= --namespace --context --kubeconfig --cluster --container --selector --output --replicas --as
  rules:
    - {reversible: exec|rsh, runs: 2, where: remote}
    - {reversible: run, options: --image --env --restart, runs: 2, where: container}
    - {destructive: delete, reason: deletes from the cluster}
    - {destructive: [drain, scale --replicas=0, taint ... *NoExecute], reason: stops what is running}
    - {destructive: [replace, apply --prune|--force], reason: deletes or replaces what is in the cluster}
    - {read: completion, prints: nothing}
    - read:
        - get|describe|logs|top|explain|version|api-resources|api-versions|diff|events|wait
        - cluster-info $
        - auth can-i|whoami
        - rollout status|history
        - config view|current-context|get-*
    - reversible: apply|create|label|annotate|patch|set|scale|rollout|config|port-forward|cp|expose|cordon|uncordon|edit
helm:
  options: -n -f --namespace --kube-context --values --set
  rules:
    - {destructive: uninstall|delete|del|un, reason: deletes a release from the cluster}
    - {destructive: [push, rollback, upgrade --force]}
    - read: [list|ls|status|history|get|show|search|version|lint|env, template !--output-dir, repo list]
    - reversible: install|upgrade|repo|dependency|dep|package|create|pull|plugin|template
minikube kind k3d:
  rules: [{read: docker-env, prints: nothing}, read: status|get|ip|version]
vagrant:
  options: -c
  rules: [{reversible: ssh, script: -c, where: remote}, read: status|global-status]
