# Clouds, infrastructure and HTTP. A verb that is not listed is left to the guess, which holds `delete` and its like.

aws awslocal:
  options: --profile --region --endpoint-url --output --query --exclude --include --name --bucket --key
  rules:
    - read: ... help $
    - {destructive: [s3 rm|rb|mv, s3 sync --delete], reason: deletes objects}
    - {reversible: s3 cp|sync, overwrites: target, hosts: true}
    - destructive: "* delete*|terminate-*|remove-*|purge-*|deregister-*|*-deletion|batch-delete-*|revoke-*|release-*|close-*|reset-*|disable-*|deploy"
      reason: removes or replaces a cloud resource
    - destructive: [route53 change-resource-record-sets, dynamodb update-item, lambda update-function-code, s3api put-bucket-lifecycle*]
    - reversible: ["* get-object|get-job-output|get-export|get-sdk"]
    - read: [s3 ls|presign, "* describe-*|list-*|get-*|head-*|lookup-*|search-*|filter-*|scan|query|wait|tail", configure list|get]
    - reversible: ["* create-*|put-*|update-*|start-*|tag-*|send-*|publish", configure|sso]
gcloud az doctl oci ibmcloud linode-cli hcloud scw openstack:
  options: -g -n -o --project --region --zone --format --name --resource-group --query --filter --command
  rules:
    - {reversible: ... ssh, script: --command, where: remote}
    - destructive: [... delete|delete-*|destroy|purge|terminate|rm|remove|remove-*|reset|rebuild, ... rsync --delete*]
      reason: removes a cloud resource
    - {destructive: [... deploy, ... backups restore], reason: replaces what is live}
    - reversible:
        - ... create|update|set|unset|add|login|start|stop|restart|enable|disable|cp|get-credentials|upload|download
        - ... create-*|update-*|set-*|add-*|import|patch|attach*|detach*|assign|grant|rotate|renew|resize|move|invoke|submit
    - read: ... list|ls|describe|show|get|get-value|get-iam-policy|info|version|read|cat
gsutil s3cmd mc azcopy:
  rules:
    - {destructive: [rm|rb|del|remove|mv, rsync|sync|mirror -d|--delete*|--remove], reason: deletes objects}
    - read: ls|list|cat|du|stat
rclone:
  rules:
    - {destructive: sync|bisync|move|moveto|purge|delete|deletefile|cleanup|dedupe !-n, reason: deletes files}
    - read: ls|lsd|lsl|lsf|lsjson|size|cat|about|tree|listremotes
terraform tofu terragrunt:
  options: -var -var-file -target -out
  rules:
    - reversible: [plan|init|fmt|validate|import|get|test, run-all plan, workspace new|select]
    - {destructive: [destroy|apply, run-all destroy|apply], reason: can destroy or replace cloud resources}
    - {destructive: [state rm|push|mv, force-unlock|taint, workspace delete], reason: changes the state of what is live}
    - read: [show|output|version|graph, providers $, state|workspace list|show|pull]
pulumi: {rules: [{destructive: up|update|down, reason: can destroy or replace cloud resources}, read: [whoami, stack ls|output]]}
vercel vc netlify: {rules: [{destructive: --prod !build, reason: replaces what is live}, reversible: deploy]}
heroku fly flyctl railway:
  options: -a --app
  rules:
    - {reversible: run, runs: 1, where: remote}
    - destructive: ["*:reset|*:restore|*:unset|*:remove", secrets unset]
    - read: logs|status|ps|apps|releases|config $
ansible:
  options: -m -a -i -u -e --args
  rules:
    - {destructive: -a|--args=*state=absent*}
    - {reversible: ..., script: -a --args, where: remote}
ansible-playbook:
  options: -i -e -l -t -u
  rules: [reversible: -C|--check|--syntax-check, {reversible: ..., runs: 1}]
curl:
  options: >-
    -X -H -d -o -u -F -T -A -e -b -c -D -w -m -x -K --request --header --data --data-raw --data-binary --data-urlencode
    --json --output --user --form --upload-file --cookie-jar --dump-header --write-out --max-time --url
  rules:
    - {overwrites: -o --output -c --cookie-jar -D --dump-header}
    - {destructive: -X|--request=DELETE|PURGE, reason: asks a server to delete something}
    - destructive:
        - -X|-d|--request|--data*|--json !-X|--request=GET ... ~[/_.](?:do)?(?:delete|destroy|purge|drop|wipe|truncate|terminate|flush)(?![a-z])
        - -d|--data*|--json=~_method=delete|mutation\b.*[{]\s*\w*(?:delete|destroy)|^(?:query=)?(?:drop|truncate)\s+(?:table|database)
      reason: asks a server to delete something
    - {destructive: "--mail-rcpt !*://localhost*|*://127.0.0.1*", reason: sends mail}
    - reversible: ["... ~^(?:https?://)?(?:localhost|127[.]0[.]0[.]1|0[.]0[.]0[.]0)(?![\\w.@-]) -X|--request=PUT|PATCH"]
    - {destructive: -X|--request=PUT|PATCH, reason: replaces something on a server}
    - reversible:
        - -d|-F|-T|-O|-K|--data*|--json|--form*|--upload-file|--remote-name*|--config|--trace*|--stderr|-Q|--quote
        - -X|--request !-X|--request=GET|HEAD|OPTIONS
        - --mail-*|--expand-*|--libcurl|--etag-save|--hsts|--alt-svc
        # In these protocols, the address or the input can be a command.
        - ... ~^(?:smtp|imap|pop3|telnet|gopher|dict|mqtt|ws)s?://
        - --url=~^(?:smtp|imap|pop3|telnet|gopher|dict|mqtt|ws)s?://
    - read: ...
wget:
  options: -O -o -P --output-document --method
  rules:
    - {overwrites: -O --output-document -o}
    - {destructive: --method=DELETE, reason: asks a server to delete something}
    - read: [-O=-|/dev/null !--post*|--method|--body*|--save-cookies|-a|-e, --spider !--post*|--method]
    - reversible: ...
http https xh:
  rules:
    - destructive: [DELETE, "POST ~[/_.](?:do)?(?:delete|destroy|purge|drop|wipe|truncate|terminate|flush)(?![a-z])"]
      reason: asks a server to delete something
    - {destructive: "PUT|PATCH !:*|*localhost*|*127.0.0.1*", reason: replaces something on a server}
    - reversible: ...
