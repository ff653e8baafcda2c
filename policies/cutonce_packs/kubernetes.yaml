# For npm's mcp-server-kubernetes.
#
# Reads pass, and what a second call can set back is previewed. The rest waits for a person, as does reading a Secret.
# Scale, patch, apply, create and delete show each object's fields before and after, and share one undo.
version: 1

scopedBy: [KUBECONFIG, KUBECONFIG_PATH, KUBECONFIG_YAML, KUBECONFIG_JSON, K8S_SERVER, K8S_CONTEXT, K8S_NAMESPACE]

vars:
  scaleStep: 10  # Scaling by more replicas than this, and to more than double or less than half, waits for a person.
  # What the cluster changes by itself, as a merge patch that removes it. It is not shown, compared or restored.
  noise:
    status: null
    metadata:
      {uid: null, resourceVersion: null, generation: null, creationTimestamp: null, managedFields: null,
       annotations: {deployment.kubernetes.io/revision: null, deprecated.daemonset.template.generation: null}}
  # What is restored but not shown, as it repeats the object's name or its other fields.
  unshown:
    apiVersion: null
    kind: null
    metadata: {name: null, namespace: null, annotations: {kubectl.kubernetes.io/last-applied-configuration: null}}
  # The kinds that can be made again after a delete, and why the others cannot.
  plainKinds: [ConfigMap, Service, Role, RoleBinding, ClusterRole, ClusterRoleBinding, LimitRange, ResourceQuota,
    PodDisruptionBudget, HorizontalPodAutoscaler, NetworkPolicy]
  deleteLoses:
    Namespace: it takes every object in it along, with their data
    CustomResourceDefinition: it takes every object of its kind along
    PersistentVolumeClaim: it may take the data of its volume along
    PersistentVolume: it may take its data along
    StatefulSet: it takes its pods along, and their volumes if its retention policy says so
    Deployment: it takes its pods and its rollout history along
    DaemonSet: it takes its pods and its rollout history along
    ReplicaSet: it takes its pods along
    Job: it takes its pods and their logs along
    CronJob: it takes its jobs and their pods along
    Node: it takes its pods along
    Pod: it takes its logs and its local files along
    Secret: the values of a Secret are not kept

# Scaling, Helm and node management report a failure as a result. What a `command` prints is no such report.
errorWhen: >-
  !has(args.command) && result.text.matches(r'^(\{"success":false|\{"status":"failed"|Node management operation failed'
    + r'|Drain operation requires explicit|Node .* Drain operation may not be necessary)')

rules:
  - tools: [self.kubectl_get, self.kubectl_describe]
    when: (args.resourceType + ',' + args.?name.orValue('')).matches(r'(?i)(^|,)\s*secrets?\s*[,./]')
    risk: read
    gate: approve
    reason: It reads a Secret.
  - tools: [self.kubectl_get, self.kubectl_describe, self.kubectl_logs, self.explain_resource, self.list_api_resources, self.ping]
    risk: read
  - tools: self.kubectl_context
    when: args.?operation.orValue('list') in ['list', 'get']
    risk: read
  - tools: self.kubectl_rollout
    when: args.?subCommand.orValue('status') in ['history', 'status']
    risk: read
  # Flags could name a file to write, or another server to send the credentials to.
  - tools: self.kubectl_generic
    when: >-
      args.command in ['top', 'version', 'api-versions', 'api-resources', 'explain', 'events']
      && size(args.?flags.orValue({})) == 0 && size(args.?args.orValue([])) == 0
    risk: read
  - tools: [self.kubectl_reconnect, self.stop_port_forward]
    risk: reversible
    gate: allow
  - tools: self.kubectl_rollout
    when: args.subCommand in ['pause', 'resume']
    risk: reversible
  - tools: self.node_management
    when: args.operation in ['cordon', 'uncordon']
    risk: reversible
  - tools: self.kubectl_scale
    when: args.replicas > 0 && args.?resourceType.orValue('deployment') in ['deployment', 'deployments', 'deploy']
    risk: reversible
  # Any other kind, and any manifest, can run a program, grant a right or cost money.
  - tools: self.kubectl_create
    when: args.?resourceType.orValue('') in ['namespace', 'configmap'] && !['manifest', 'filename', 'fromFile'].exists(key, key in args)
    risk: reversible
  - tools: self.port_forward
    risk: reversible
  - tools: self.kubectl_context
    risk: destructive
    reason: Later calls, even approved ones, would go to another cluster.
  # An undo does not take back what a pod did meanwhile, so `gates.undoable` eases none of these.
  - tools: [self.kubectl_scale, self.kubectl_patch, self.kubectl_apply, self.kubectl_create, self.kubectl_delete]
    risk: destructive
    trustUndo: false
  - tools: [self.kubectl_*, self.*_helm_chart, self.node_management, self.exec_in_pod, self.cleanup]
    risk: destructive

# Each plan finds its `targets`, tries the write, and comes to `rows`, one for each object: the `old` object, the `new`
# one, which may be `partial`, and `overrides` of its fields. Four shared steps turn the rows into `objects`, with their
# flat states, and into the `loss`, which says why there is no undo. A shared step is written where it is first used.
tools:
  self.kubectl_scale:
    plan:
      - &operands
        require: "![args.?name, args.?resourceType].exists(each, each.orValue('').startsWith('-'))"
        message: A name or a resource type cannot start with `-`, as kubectl would take it for a flag.
      # An undo must reach this cluster even after a switch of context.
      - &current
        id: current
        when: args.?context.orValue('') == ''
        call: self.kubectl_generic
        with: {command: config, subCommand: current-context}
        dryRun: true
        allowError: .
      - &place
        id: place
        value:
          namespace: "${{ args.?namespace.orValue('') == '' ? 'default' : args.namespace }}"
          context: "${{ current != null && current.ok ? current.text.trim() : args.?context.orValue('') }}"
      - id: targets
        value: "${{ [patched(place, {'resourceType': args.?resourceType.orValue('deployment'), 'name': args.name})] }}"
      - &found
        id: found
        forEach: targets
        call: self.kubectl_get
        with: ${{ item }}
        allowError: &absent '"status": "not_found"'
      - &exists
        forEach: found
        require: item.ok && item.data.kind != 'List'
        message: There is no ${{ item.item.resourceType }} named ${{ item.item.name }}.
      - id: tried
        call: self.kubectl_generic
        with:
          <<: &server
            namespace: ${{ place.namespace }}
            context: ${{ place.context }}
            flags: {dry-run: server}
          command: scale
          resourceType: ${{ targets[0].resourceType }}
          name: ${{ args.name }}
          args: ["--replicas=${{ args.replicas }}"]
        dryRun: true
        allowError: .
      - &accepted {require: tried == null || tried.ok, message: "${{ tried.text }}"}
      - id: rows
        forEach: found.filter(each, each.ok)
        value: {old: "${{ item.data }}", new: "${{ patched(item.data, {'spec': {'replicas': args.replicas}}) }}"}
      # A Secret's version stands in for its values, which are never kept.
      - &states
        id: states
        forEach: rows
        value: >-
          ${{ [item.old, item.new].map(object, object == null ? null : patched(
                fields(patched(patched(patched(object, vars.noise), vars.unshown), object.kind != 'Secret' ? {} : {
                  'metadata': {'resourceVersion': object.metadata.?resourceVersion.orValue(null)},
                  'stringData': null,
                  'data': patched(object.?data.orValue({}), object.?stringData.orValue({}))
                    .transformMap(key, value, '[redacted]')})),
                {'metadata.annotations': null, 'metadata': null})) }}
      - &objects
        id: objects
        forEach: zip(rows, states)
        value: >-
          ${{ cel.bind(object, item.left.old == null ? item.left.new : item.left.old,
              cel.bind(space, object.metadata.?namespace.orValue(''), {
                'kind': object.kind,
                'get': {'name': object.metadata.name, 'namespace': space, 'context': place.context,
                  'resourceType': ([object.kind]
                    + ((object.apiVersion.contains('/') ? '' : '/') + object.apiVersion).split('/').reverse()).join('.')},
                'resource': [object.kind.lowerAscii(), args.?context.orValue(''), space, object.metadata.name]
                  .filter(part, part != '').join('/'),
                'before': item.right[0],
                'after': item.right[1] == null ? null : patched(
                  item.left.?partial.orValue(false) ? patched(item.right[0], item.right[1]) : item.right[1],
                  item.left.?overrides.orValue({}))})) }}
      # For each object, why it has no undo, or ''.
      - &losses
        id: losses
        forEach: zip(objects, rows)
        value: >-
          ${{ cel.bind(kind, item.left.kind, cel.bind(old, item.left.before, cel.bind(new, item.left.after,
                old == null
                ? (kind.matches('^(Namespace|PersistentVolume(Claim)?|StatefulSet|CustomResourceDefinition)$')
                  ? 'deleting it again would take whatever it has come to hold' : '')
              : new == null ? vars.deleteLoses[?kind].orValue(kind in vars.plainKinds
                  && item.right.old.apiVersion
                    .matches(r'^((rbac\.authorization|networking)\.k8s\.io/|policy/|autoscaling/)?v\d$')
                  && !old.exists(name, name.matches('^metadata.(finalizers|ownerReferences)'))
                  && old[?'spec.type'].orValue('') != 'LoadBalancer'
                  ? '' : 'it takes along whatever it owns, in the cluster or outside it')
              : old == new ? ''
              : kind == 'Secret' ? 'the values of a Secret are not kept'
              : kind in ['PersistentVolumeClaim', 'PersistentVolume', 'CustomResourceDefinition', 'Pod', 'Job']
                  && differences(old, new).exists(name, name.startsWith('spec.')) ? 'its spec cannot always be set back'
              : differences(old, new).exists(name, name.matches('^(immutable$|metadata.(finalizers|ownerReferences))'))
                ? 'it changes whether the object can change or be deleted'
              : old[?'spec.type'].orValue('') == 'LoadBalancer' && new[?'spec.type'].orValue('') != 'LoadBalancer'
                ? 'it gives up the address of its load balancer'
              : old[?'spec.persistentVolumeClaimRetentionPolicy.whenScaled'].orValue('') == 'Delete'
                  && 'spec.replicas' in differences(old, new) ? 'scaling it down deletes volumes'
              : args.?force.orValue(false) ? '`force` may delete it and make it anew' : ''))) }}
      - &loss
        id: loss
        value: >-
          ${{ objects == [] ? 'What this changes cannot be shown, so it cannot be undone.'
            : zip(objects, losses).filter(each, each.right != '')
                .map(each, each.left.resource + ' has no undo: ' + each.right + '.').join('\n') }}
    destructiveWhen: >-
      loss != '' || cel.bind(counts, [objects[0].before[?'spec.replicas'].orValue(0), args.replicas],
        math.greatest(counts) > 2 * math.least(counts) && math.greatest(counts) - math.least(counts) > vars.scaleStep)
    <<: &shown
      impact: "${{ loss == '' ? null : loss }}"
      pin: ["${{ place }}", "${{ loss }}"]
      # A Secret that has been read back shows no difference in its values, so its plan stands.
      changes: >-
        ${{ objects == [] ? null : objects.transformList(i, each, {'resource': each.resource, 'before': each.before,
              'after': seen == null || (each.kind == 'Secret' && seen[i][1] != null) ? each.after : seen[i][1]}) }}
      after:
        - {<<: *found, id: written, forEach: "pluck(objects, 'get')"}
        - <<: *states
          id: seen
          forEach: "written.map(each, {'old': null, 'new': each.ok ? each.data : null})"
        - id: done
          when: loss == ''
          forEach: zip(zip(objects, rows), written)
          value: >-
            ${{ cel.bind(object, item.left.left, cel.bind(secret, object.kind == 'Secret',
                cel.bind(old, item.left.right.old == null ? null : secret ? {} : patched(item.left.right.old, vars.noise),
                cel.bind(new, !item.right.ok ? null : secret ? {} : patched(item.right.data, vars.noise), {
                  'resource': object.resource, 'get': object.get, 'old': old, 'new': new,
                  'version': secret && item.right.ok ? item.right.data.metadata.resourceVersion : null})))) }}
      leaves: >-
        ${{ objects.exists(each, each.after == null) ? 'An object that comes back has a new uid.'
          : objects.exists(each,
              each.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Pod'])
            ? 'Whatever its pods have done. Pods that were stopped come back as new ones.' : '' }}
    undo:
      - &possible {require: "loss == ''", message: "${{ loss }}"}
      - &changed {id: changed, value: "${{ done.filter(each, each.old != each.new) }}"}
      - &latest {<<: *found, id: latest, forEach: "pluck(changed, 'get')"}
      # An update is intact if taking it back and making it again would leave the object as it is now.
      - &intact
        forEach: zip(changed, latest)
        require: >-
          cel.bind(old, item.left.old, cel.bind(new, item.left.new,
            new == null ? !item.right.ok
            : item.right.ok && cel.bind(live, patched(item.right.data, vars.noise),
              item.left.version != null ? item.right.data.metadata.resourceVersion == item.left.version
              : old == null ? differences(new, live).all(name, name in ['spec.nodeName', 'metadata.finalizers'])
              : patched(patched(live, mergePatch(new, old)), mergePatch(old, new)) == live)))
        message: ${{ item.left.resource }} has changed since. Undoing the write would lose that change.
      - forEach: changed
        call: self.kubectl_scale
        with: "${{ patched(item.get, {'replicas': item.old.spec.replicas}) }}"

  self.kubectl_patch:
    redactValues: >-
      ${{ args.resourceType.matches('(?i)^secrets?([./]|$)')
            ? [args.?patchData.?data.orValue(null), args.?patchData.?stringData.orValue(null)] : [] }}
    plan:
      - *operands
      - *current
      - *place
      - id: targets
        value: "${{ [patched(place, {'resourceType': args.resourceType, 'name': args.name})] }}"
      - *found
      - *exists
      - id: secret
        value: ${{ found[0].ok && found[0].data.kind == 'Secret' }}
      # The server logs each command, so a Secret's values are never put in one.
      - id: tried
        when: "!(secret && has(args.patchData))"
        call: self.kubectl_generic
        with:
          <<: *server
          command: patch
          resourceType: ${{ args.resourceType }}
          name: ${{ args.name }}
          outputFormat: json
          args:
            - --type=${{ args.?patchType.orValue('strategic') }}
            - >-
              --patch${{ has(args.patchData) ? '=' : '-file=' }}${{
                has(args.patchData) ? args.patchData : args.?patchFile.orValue('') }}
        dryRun: true
        allowError: .
      # Nobody has yet agreed to show the agent what a file holds, so a patch file is only pinned.
      - <<: *accepted
        message: "${{ has(args.patchData) ? tried.text : 'Give `patchData`, or a `patchFile` that is valid here.' }}"
      - id: rows
        forEach: "has(args.patchData) && found[0].ok && (secret || tried != null) ? [found[0].data] : []"
        value:
          old: ${{ item }}
          new: "${{ !secret && tried.ok ? tried.data : patched(item, args.patchData) }}"
          overrides: >-
            ${{ !secret ? {} : patched({'metadata.resourceVersion': '(known after apply)'},
                  fields({'data': patched(args.patchData.?data.orValue({}), args.patchData.?stringData.orValue({}))})
                    .transformMapEntry(name, value, name == 'data' ? {} : {name: '[redacted, new]'})) }}
      - *states
      - *objects
      - *losses
      - *loss
    destructiveWhen: loss != ''
    <<: *shown
    pin:
      - ${{ place }}
      - ${{ loss }}
      - "${{ objects != [] || tried == null ? '' : sha256('%s'.format([patched(tried.data, vars.noise)])) }}"
    undo: &undo
      - *possible
      - *changed
      - *latest
      - *intact
      - forEach: changed.filter(each, each.old == null).reverse()
        call: self.kubectl_delete
        with: ${{ item.get }}
      - forEach: changed.filter(each, each.new == null)
        call: self.kubectl_create
        with:
          manifest: "${{ item.old }}\n"  # Within text, an object is written as JSON.
          namespace: ${{ item.get.namespace }}
          context: ${{ item.get.context }}
      - id: patches
        forEach: changed.filter(each, each.old != null && each.new != null)
        call: self.kubectl_patch
        with:
          resourceType: ${{ item.get.resourceType }}
          name: ${{ item.get.name }}
          namespace: ${{ item.get.namespace }}
          context: ${{ item.get.context }}
          patchType: merge
          patchData: ${{ mergePatch(item.new, item.old) }}
      # A default or an admission webhook may have set a field otherwise.
      - {<<: *found, id: restored, forEach: "patches.map(each, each.item.get)"}
      - forEach: zip(pluck(patches, 'item'), restored)
        require: >-
          item.right.ok && cel.bind(live, patched(item.right.data, vars.noise),
            patched(live, mergePatch(item.left.new, item.left.old)) == live)
        message: ${{ item.left.resource }} did not come back as it was.

  self.kubectl_apply:
    # From a Secret's `data` or `stringData` to the next key at the margin: the text itself, and each value in it.
    redactValues: &secrets >-
      ${{ args.?manifest.orValue('').split('\n---').filter(text, text.matches(r'kind\W+Secret\b'))
            .map(text, regex.extractAll(text, r'\b(?:data|stringData)\W?\s*:(.*(?:\n(?:[\s#}].*|$))*)')).flatten()
            .map(block, [block.trim()] + block.split('\n').map(line, line.trim())
              + regex.extractAll(block, r':\s*["\x27]?([^\s"\x27,}]+)'))
        + (args.?resourceType.orValue('').lowerAscii() != 'secret' ? [] : [
            args.?fromLiteral.orValue([]).map(each, [each, each.substring(each.indexOf('=') + 1)]),
            pluck(args.?fromFileContent.orValue([]), 'content')]) }}
    plan:
      - *operands
      - *current
      - *place
      # A URL is not fetched before a person has agreed to it.
      - &source
        id: source
        value: >-
          ${{ args.?manifest.orValue('') != '' ? 'manifest'
            : args.?filename.orValue('').contains('://') ? 'url' : args.?filename.orValue('') != '' ? 'filename' : '' }}
      # The server's own dry run never reaches the cluster, but it gives each document as kubectl reads it.
      - &parsed
        id: parsed
        when: source in ['manifest', 'filename']
        call: self.kubectl_create
        with: "${{ patched(place, {source: args[source], 'dryRun': true, 'output': 'json'}) }}"
        dryRun: true
        allowError: .
      # kubectl's error quotes a file that is no manifest.
      - &readable
        require: parsed == null || parsed.ok
        message: >-
          ${{ source != 'filename' && !('fromFile' in args) ? parsed.text
            : regex.extract(parsed.text, 'no matches for kind.*|the path .* does not exist|the namespace from the.*')
                .orValue('kubectl cannot read this file as it is used here.') }}
      - &documents
        id: documents
        value: >-
          ${{ cel.bind(all, parsed == null ? [] : fromJson('[' + parsed.text.replace('\n}\n{', '},{') + ']'),
                'fromFile' in args || all.exists(each, !each.?metadata.?name.hasValue()) ? [] : all) }}
      - &declared
        id: targets
        forEach: documents
        value:
          resourceType: >-
            ${{ ([item.kind]
              + ((item.apiVersion.contains('/') ? '' : '/') + item.apiVersion).split('/').reverse()).join('.') }}
          name: ${{ item.metadata.name }}
          namespace: ${{ item.metadata.?namespace.orValue('') }}
          context: ${{ place.context }}
      - *found
      - &whole
        id: tried
        when: source == 'filename' && !args.?force.orValue(false)
        call: self.kubectl_generic
        with: {<<: *server, command: apply, outputFormat: json, args: ["--filename=${{ args.filename }}"]}
        dryRun: true
        allowError: .
      # A dry run does not make the namespace that an earlier document, or an earlier line of a script, would.
      - &valid
        require: >-
          tried == null || tried.ok || tried.text.split('\n').slice(1, size(tried.text.split('\n')))
            .all(line, line.matches('^$|^Warning:|namespaces ".*" not found$'))
        message: >-
          ${{ documents.exists(each, each.kind == 'Secret')
            ? 'The API server refuses this. Its reason is left out, as it may quote a Secret.' : tried.text }}
      - id: results
        value: "${{ tried == null || !tried.ok || documents == [] ? null : tried.data.?items.orValue([tried.data]) }}"
      # No tool gives a manifest's text a server-side dry run. For an object that exists, a patch comes close.
      - id: merges
        forEach: zip(documents, found)
        when: results == null && item.right.ok && item.left.kind != 'Secret' && !args.?force.orValue(false)
        call: self.kubectl_generic
        with:
          <<: *server
          command: patch
          resourceType: ${{ item.right.item.resourceType }}
          name: ${{ item.right.item.name }}
          outputFormat: json
          args:
            - "--type=${{ item.left.apiVersion.matches('^([a-z]+/)?v[0-9]+$') ? 'strategic' : 'merge' }}"
            - --patch=${{ item.left }}
        dryRun: true
        allowError: .
      # Unlike the patch, an apply also removes or resets what the last one set and this one leaves out.
      - id: dropped
        forEach: zip(documents, found)
        value: >-
          ${{ results != null || !item.right.ok ? []
            : cel.bind(kept, fields(item.left), cel.bind(live, fields(item.right.data),
                fields(fromJson(item.right.data.metadata.?annotations
                  [?'kubectl.kubernetes.io/last-applied-configuration'].orValue('{}')))
                .filter(name, name in live && !(name in kept) && name != 'metadata.annotations'))) }}
      - forEach: zip(merges, dropped)
        # An apply also clears the other choices of a strategy or a volume, which a patch would trip over.
        require: >-
          item.left == null || item.left.ok || item.right != [] || item.left.text.matches('rollingUpdate|volume type')
        message: ${{ item.left.text }}
      # A new object is shown as it is written, since the API server gives it other addresses and names each time.
      - id: rows
        forEach: >-
          documents.transformList(i, document, {
            'document': document, 'old': found[i].ok ? found[i].data : null, 'dropped': dropped[i],
            'tried': !found[i].ok ? null : results != null ? results[i]
              : merges[i] != null && merges[i].ok ? merges[i].data : null})
        value:
          old: ${{ item.old }}
          new: "${{ item.tried == null ? item.document : item.tried }}"
          partial: ${{ item.old != null && item.tried == null }}
          overrides: >-
            ${{ patched(item.dropped.transformMapEntry(i, name, {name: '(known after apply)'}),
                item.old == null || item.document.kind != 'Secret' ? {}
                : patched({'metadata.resourceVersion': '(known after apply)'},
                  fields({'data': patched(item.document.?data.orValue({}), item.document.?stringData.orValue({}))})
                    .transformMapEntry(name, value, name == 'data' ? {} : {name: '[redacted, new]'}))) }}
      - *states
      - *objects
      - *losses
      - *loss
    destructiveWhen: loss != ''
    <<: *shown
    pin: &pin ["${{ place }}", "${{ loss }}", "${{ parsed == null ? '' : sha256(parsed.text) }}"]
    undo: *undo

  self.kubectl_create:
    redactValues: *secrets
    plan:
      - *operands
      - *current
      - *place
      - *source
      # The server puts its flags after a `command`, where they join the command. Its dry run would then really write.
      - <<: *parsed
        when: source != 'url' && (source != '' || size(args.?command.orValue([])) == 0)
        with: "${{ patched(args, {'dryRun': true, 'output': 'json'}) }}"
      - *readable
      - *documents
      - *declared
      - *found
      - forEach: found
        require: "!item.ok"
        message: There is already a ${{ item.data.kind }} named ${{ item.item.name }}.
      - <<: *whole
        when: source == 'filename' || (source == '' && documents != [] && documents[0].kind != 'Secret')
        with:
          <<: *server
          command: create
          args: >-
            ${{ source == 'filename'
              ? ['--filename=' + args.filename, '--validate=%s'.format([args.?validate.orValue(true)])]
              : cel.bind(kind, documents[0].kind.lowerAscii(), [kind]
                + (kind == 'service' ? [args.?serviceType.orValue('clusterip')] : []) + [args.name]
                + (kind == 'service' ? args.?tcpPort.orValue([]).map(port, '--tcp=' + port) : [])
                + (kind == 'configmap' ? args.?fromLiteral.orValue([]).map(pair, '--from-literal=' + pair) : [])
                + (kind in ['deployment', 'job', 'cronjob'] ? ['--image=' + args.image] : [])
                + (kind == 'cronjob' ? ['--schedule=' + args.schedule] : [])) }}
      - *valid
      - id: rows
        forEach: zip(documents, found)
        value: {old: "${{ item.right.ok ? item.right.data : null }}", new: "${{ item.left }}"}
      - *states
      - *objects
      - *losses
      - *loss
    # A new namespace has no undo, but it loses nothing.
    destructiveWhen: >-
      objects == [] || zip(objects, losses).exists(each, each.right != '' && each.left.kind != 'Namespace')
    <<: *shown
    pin: *pin
    undo: *undo

  self.kubectl_delete:
    redactValues: *secrets
    plan:
      - *operands
      - *current
      - *place
      - *source
      - require: source == '' || !has(args.resourceType)
        message: Give `resourceType` or a manifest, not both.
      # For a manifest the server names no namespace. Its `kubectl_create` does the same for the type `namespace`.
      - <<: *parsed
        with: >-
          ${{ {source: args[source], 'resourceType': 'namespace', 'context': place.context, 'validate': false,
               'dryRun': true, 'output': 'json'} }}
      - *readable
      - *documents
      - {<<: *declared, id: declared}
      - id: selection
        value: >-
          ${{ patched(place, ['resourceType', 'name', 'labelSelector', 'allNamespaces']
                .transformMapEntry(i, name, name in args ? {name: args[name]} : {})) }}
      - id: matches
        when: source == '' && args.?labelSelector.orValue('') != ''
        call: self.kubectl_get
        with: ${{ selection }}
      - require: matches == null || matches.data.?items.orValue([]) != []
        message: No ${{ args.resourceType }} match `${{ args.labelSelector }}`.
      - id: targets
        value: >-
          ${{ source != '' ? declared : matches == null ? [selection] : matches.data.items.map(each, {
                'resourceType': args.resourceType.matches('^all$|,') ? each.kind : args.resourceType,
                'name': each.name, 'namespace': each.namespace, 'context': place.context}) }}
      - require: source != '' || matches != null || args.?name.orValue('') != ''
        message: Give a `name` or a `labelSelector`.
      - *found
      - *exists
      - id: tried
        when: source == ''
        call: self.kubectl_generic
        with:
          <<: *server
          command: delete
          resourceType: ${{ args.resourceType }}
          name: ${{ args.?name.orValue('') }}
          allNamespaces: ${{ args.?allNamespaces.orValue(false) }}
          args: ["--selector=${{ args.?labelSelector.orValue('') }}"]
        dryRun: true
        allowError: .
      - *accepted
      # A document whose object has gone is a row too, for when a failed delete is read back.
      - id: rows
        forEach: >-
          found.transformList(i, each, each.ok || source != '',
            {'old': each.ok ? each.data : null, 'new': each.ok ? null : documents[i]})
        value: ${{ item }}
      - *states
      - *objects
      - *losses
      - *loss
    destructiveWhen: loss != ''
    <<: *shown
    pin: *pin
    undo: *undo
