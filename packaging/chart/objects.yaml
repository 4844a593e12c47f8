# Made by `mcfgd cluster chart-objects`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    machineconfiguration.alauda.io/ownField: rendered
  name: machineconfigs.machineconfiguration.alauda.io
spec:
  group: machineconfiguration.alauda.io
  names:
    kind: MachineConfig
    plural: machineconfigs
    shortNames:
    - mc
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".metadata.labels.machineconfiguration\\.alauda\\.io/role"
      name: Role
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Valid\")].status"
      name: Valid
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
      name: Ready
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Effective\")].status"
      name: Effective
      type: string
    - jsonPath: ".status.pools"
      name: Pools
      type: string
    - jsonPath: ".spec.rendered.pool"
      name: RenderedFor
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Files, drop-ins, SSH keys and patches for the nodes of each pool that selects this object, usually by the label machineconfiguration.alauda.io/role.
        properties:
          spec:
            description: What the nodes should have.
            properties:
              config:
                description: An Ignition configuration.
                properties:
                  ignition:
                    description: Facts about the configuration itself.
                    properties:
                      config:
                        description: Not supported; the controller refuses anything but empty values in it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      proxy:
                        description: Not supported; the controller refuses anything but empty values in it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      security:
                        description: Not supported; the controller refuses anything but empty values in it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      timeouts:
                        description: Not supported; the controller refuses anything but empty values in it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        description: "The version of Ignition's specification: 2.2.0, or 3.0.0 to 3.6.0."
                        pattern: "^(2[.]2|3[.][0-6])[.]0$"
                        type: string
                    required:
                    - version
                    type: object
                  kernelArguments:
                    description: Not supported; the controller refuses anything but empty values in it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  networkd:
                    description: Not supported; the controller refuses anything but empty values in it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  passwd:
                    description: SSH keys. mcfgd never creates or changes a user or a group.
                    properties:
                      groups:
                        description: Not supported; must be empty.
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 0
                        type: array
                      users:
                        description: Users that the node already has.
                        items:
                          properties:
                            name:
                              description: "The user's name."
                              type: string
                            passwordHash:
                              description: Not supported; must be empty.
                              maxLength: 0
                              type: string
                            sshAuthorizedKeys:
                              description: "Public keys, each as a line of `authorized_keys`. The keys of all objects together replace that file."
                              items:
                                type: string
                              type: array
                            user:
                              description: "Another spelling of `name`."
                              type: string
                          required:
                          - sshAuthorizedKeys
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: a user needs a name
                            rule: "has(self.name) || has(self.user)"
                        maxItems: 100
                        type: array
                    type: object
                  storage:
                    description: Paths on the node. Removing an entry restores what was there before.
                    properties:
                      directories:
                        description: Directories.
                        items:
                          properties:
                            filesystem:
                              description: "For Ignition 2.2; must be `root`."
                              enum:
                              - ""
                              - root
                              type: string
                            group:
                              description: The group.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                            mode:
                              description: Permission bits. Write them in octal, as in 0644.
                              format: int64
                              type: integer
                              x-kubernetes-validations:
                              - message: must be between 0 and 07777
                                rule: "self >= 0 && self <= 4095"
                              - message: looks like an octal mode written in decimal; write it with a leading zero, as in 0644
                                rule: "!(self in [600, 640, 644, 660, 664, 666, 700, 750, 755, 770, 775, 777])"
                            overwrite:
                              description: False refuses to replace something that mcfgd does not own. The default is true.
                              type: boolean
                            path:
                              description: The absolute path on the node.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                                rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                              - message: mcfgd does not write under /proc, /sys, /dev or /boot
                                rule: "!self.matches('^/(proc|sys|dev|boot)(/|$)')"
                              - message: this is a whole unit, which mcfgd never creates or replaces; use a drop-in, as docs/recipes.md shows
                                rule: "!self.matches('^/(etc|run|lib|usr/lib|usr/local/lib)/systemd/system/[^/]+[.](service|socket|timer|mount|path|target|slice)$')"
                            user:
                              description: The owner.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                          required:
                          - path
                          type: object
                        maxItems: 500
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      disks:
                        description: Not supported; must be empty.
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 0
                        type: array
                      files:
                        description: Regular files.
                        items:
                          properties:
                            append:
                              description: "What follows the contents, or follows the node's original file if there are none."
                              items:
                                properties:
                                  compression:
                                    description: "`gzip` if the source is compressed."
                                    enum:
                                    - ""
                                    - gzip
                                    type: string
                                  httpHeaders:
                                    description: Not supported; must be empty.
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 0
                                    type: array
                                  inline:
                                    description: "The text itself, in place of `source`."
                                    type: string
                                  secretKeyRef:
                                    description: "Takes the contents from a Secret. The file's mode is then 0600 by default."
                                    properties:
                                      key:
                                        description: One of its keys.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: "A Secret in the namespace `mcfgd`."
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    - key
                                    type: object
                                  source:
                                    description: "A `data:` URL, as in `data:,text` or `data:;base64,dGV4dA==`. Nothing is ever downloaded."
                                    type: string
                                    x-kubernetes-validations:
                                    - message: "must be a data: URL; plain text goes in inline"
                                      rule: "self.startsWith('data:')"
                                  template:
                                    description: "As `inline`, with `{{ node.name }}`, `{{ node.ip }}`, `{{ node.labels[\"KEY\"] }}` and `{{ node.annotations[\"KEY\"] }}` filled in for each node."
                                    type: string
                                  verification:
                                    description: A check of the decoded contents.
                                    properties:
                                      hash:
                                        description: "`sha256-` or `sha512-`, then the sum in hexadecimal."
                                        type: string
                                    type: object
                                type: object
                              maxItems: 100
                              type: array
                              x-kubernetes-validations:
                              - message: each part needs a source, or inline text
                                rule: "self.all(part, has(part.source) || has(part.inline))"
                            contents:
                              description: What the file holds.
                              properties:
                                compression:
                                  description: "`gzip` if the source is compressed."
                                  enum:
                                  - ""
                                  - gzip
                                  type: string
                                httpHeaders:
                                  description: Not supported; must be empty.
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 0
                                  type: array
                                inline:
                                  description: "The text itself, in place of `source`."
                                  type: string
                                secretKeyRef:
                                  description: "Takes the contents from a Secret. The file's mode is then 0600 by default."
                                  properties:
                                    key:
                                      description: One of its keys.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: "A Secret in the namespace `mcfgd`."
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                source:
                                  description: "A `data:` URL, as in `data:,text` or `data:;base64,dGV4dA==`. Nothing is ever downloaded."
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "must be a data: URL; plain text goes in inline"
                                    rule: "self.startsWith('data:')"
                                template:
                                  description: "As `inline`, with `{{ node.name }}`, `{{ node.ip }}`, `{{ node.labels[\"KEY\"] }}` and `{{ node.annotations[\"KEY\"] }}` filled in for each node."
                                  type: string
                                verification:
                                  description: A check of the decoded contents.
                                  properties:
                                    hash:
                                      description: "`sha256-` or `sha512-`, then the sum in hexadecimal."
                                      type: string
                                  type: object
                              type: object
                            filesystem:
                              description: "For Ignition 2.2; must be `root`."
                              enum:
                              - ""
                              - root
                              type: string
                            group:
                              description: The group.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                            mode:
                              description: Permission bits. Write them in octal, as in 0644.
                              format: int64
                              type: integer
                              x-kubernetes-validations:
                              - message: must be between 0 and 07777
                                rule: "self >= 0 && self <= 4095"
                              - message: looks like an octal mode written in decimal; write it with a leading zero, as in 0644
                                rule: "!(self in [600, 640, 644, 660, 664, 666, 700, 750, 755, 770, 775, 777])"
                            overwrite:
                              description: False refuses to replace something that mcfgd does not own. The default is true.
                              type: boolean
                            path:
                              description: The absolute path on the node.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                                rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                              - message: mcfgd does not write under /proc, /sys, /dev or /boot
                                rule: "!self.matches('^/(proc|sys|dev|boot)(/|$)')"
                              - message: this is a whole unit, which mcfgd never creates or replaces; use a drop-in, as docs/recipes.md shows
                                rule: "!self.matches('^/(etc|run|lib|usr/lib|usr/local/lib)/systemd/system/[^/]+[.](service|socket|timer|mount|path|target|slice)$')"
                            user:
                              description: The owner.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                          required:
                          - path
                          type: object
                          x-kubernetes-validations:
                          - message: "a file needs contents.source, .inline, .template, .secretKeyRef or append; check their spelling. To keep the node's own contents and set only the mode or owner, write append: [{source: 'data:,'}]"
                            rule: "(has(self.contents) && (has(self.contents.source) || has(self.contents.inline) || has(self.contents.template) || has(self.contents.secretKeyRef))) || (has(self.append) && size(self.append) > 0)"
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      filesystems:
                        description: Not supported; must be empty.
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 0
                        type: array
                      links:
                        description: Symbolic links.
                        items:
                          properties:
                            filesystem:
                              description: "For Ignition 2.2; must be `root`."
                              enum:
                              - ""
                              - root
                              type: string
                            group:
                              description: The group.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                            hard:
                              description: Not supported; must be false.
                              enum:
                              - false
                              type: boolean
                            overwrite:
                              description: False refuses to replace something that mcfgd does not own. The default is true.
                              type: boolean
                            path:
                              description: The absolute path on the node.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                                rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                              - message: mcfgd does not write under /proc, /sys, /dev or /boot
                                rule: "!self.matches('^/(proc|sys|dev|boot)(/|$)')"
                              - message: this is a whole unit, which mcfgd never creates or replaces; use a drop-in, as docs/recipes.md shows
                                rule: "!self.matches('^/(etc|run|lib|usr/lib|usr/local/lib)/systemd/system/[^/]+[.](service|socket|timer|mount|path|target|slice)$')"
                            target:
                              description: Where the link leads.
                              minLength: 1
                              type: string
                            user:
                              description: The owner.
                              properties:
                                id:
                                  description: The number.
                                  format: int64
                                  minimum: 0
                                  type: integer
                                name:
                                  description: The name, which each node looks up.
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: id and name exclude each other
                                rule: "!has(self.id) || !has(self.name) || self.name == ''"
                          required:
                          - path
                          - target
                          type: object
                        maxItems: 500
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      luks:
                        description: Not supported; must be empty.
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 0
                        type: array
                      raid:
                        description: Not supported; must be empty.
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 0
                        type: array
                    type: object
                  systemd:
                    description: "Drop-ins for systemd's units."
                    properties:
                      units:
                        description: Units that the node already has.
                        items:
                          properties:
                            contents:
                              description: Not supported; must be empty.
                              type: string
                              x-kubernetes-validations:
                              - message: mcfgd never creates or replaces a whole unit; use dropins, as docs/recipes.md shows
                                rule: "self == ''"
                            dropins:
                              description: "Each becomes one file in the unit's `.d` folder under /etc/systemd/system."
                              items:
                                properties:
                                  contents:
                                    description: The drop-in, as plain text.
                                    type: string
                                  name:
                                    description: "The file's name, which ends in `.conf`."
                                    maxLength: 255
                                    pattern: "^[^/]+[.]conf$"
                                    type: string
                                required:
                                - name
                                - contents
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            enabled:
                              description: "Never acted on: a node whose unit is in another state refuses the change."
                              type: boolean
                            mask:
                              description: "Never acted on: a node whose unit is in another state refuses the change."
                              type: boolean
                            name:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 500
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                type: object
              extensions:
                description: Not supported; must be empty.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 0
                type: array
              filePatches:
                description: "Changes to some keys of the node's own TOML, YAML or JSON files."
                items:
                  properties:
                    patch:
                      description: The change to make.
                      properties:
                        content:
                          description: "The patch, as a string: TOML for a TOML file, and otherwise YAML or JSON."
                          type: string
                        type:
                          description: "`MergePatch` (RFC 7386) or `JSON` (RFC 6902)."
                          enum:
                          - MergePatch
                          - JSON
                          type: string
                      required:
                      - type
                      - content
                      type: object
                    path:
                      description: "The file's absolute path on the node."
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                        rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                  required:
                  - path
                  - patch
                  type: object
                maxItems: 100
                type: array
              fips:
                description: Not supported; must be false.
                enum:
                - false
                type: boolean
              kernelArguments:
                description: Not supported; must be empty.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 0
                type: array
              kernelType:
                description: "Not supported; must be empty or `default`."
                enum:
                - ""
                - default
                type: string
              osImageURL:
                description: Not supported; must be empty.
                maxLength: 0
                type: string
              rendered:
                description: "Set by the controller alone: all that one pool's nodes should have, policies included."
                properties:
                  data:
                    description: "The rendering: JSON, gzipped, in base64."
                    type: string
                  pool:
                    description: The pool that this was rendered for.
                    type: string
                required:
                - pool
                - data
                type: object
              staticPodPatches:
                description: Changes to static pods whose manifests the platform generates.
                items:
                  properties:
                    patch:
                      description: The change to make.
                      properties:
                        content:
                          description: The patch, as a string of YAML or JSON.
                          type: string
                        type:
                          description: "`MergePatch` (RFC 7386) or `JSON` (RFC 6902)."
                          enum:
                          - MergePatch
                          - JSON
                          type: string
                      required:
                      - type
                      - content
                      type: object
                    target:
                      description: A static pod other than etcd.
                      properties:
                        name:
                          description: "The pod's `metadata.name` in its manifest."
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - target
                  - patch
                  type: object
                type: array
              uncheckedPaths:
                description: "Files, or folders of files, whose content checks only warn. It covers only this object's files. The rules for units and for the kubelet's platform keys still hold."
                items:
                  description: An absolute path on the node.
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                    rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                maxItems: 100
                type: array
            type: object
            x-kubernetes-validations:
            - message: rendered excludes config, staticPodPatches and filePatches
              rule: "!has(self.rendered) || !(has(self.config) || has(self.staticPodPatches) || has(self.filePatches))"
          status:
            default:
              observedGeneration: -1
            description: What the controller has found. It writes no status for a rendered object.
            properties:
              conditions:
                description: Valid, Selected, Effective, and one of Ready, Reconciling and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: "When `status` last changed."
                      format: date-time
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status speaks of.
                format: int64
                type: integer
              pools:
                description: The pools that select this object, separated by commas.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: "names that start with 'rendered-' and spec.rendered belong together, and to the controller"
          rule: "self.metadata.name.startsWith('rendered-') == has(self.spec.rendered)"
        - message: a rendered MachineConfig cannot be changed; change the objects that it was made from
          rule: "!has(oldSelf.spec.rendered) || self.spec == oldSelf.spec"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    machineconfiguration.alauda.io/ownField: drain
  name: machineconfigurations.machineconfiguration.alauda.io
spec:
  group: machineconfiguration.alauda.io
  names:
    kind: MachineConfiguration
    plural: machineconfigurations
    shortNames: []
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.conditions[?(@.type==\"Valid\")].status"
      name: Valid
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
      name: Ready
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What nodes do after a path changes. There may be many; their entries merge, and two that disagree are refused.
        properties:
          spec:
            description: The policies.
            properties:
              defaultNodeDisruptionPolicySpecAction:
                description: Actions for a change that no policy matches. With none, nothing is restarted.
                properties:
                  files:
                    description: For files.
                    items:
                      properties:
                        reload:
                          description: The service to reload.
                          properties:
                            serviceName:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              minLength: 1
                              type: string
                          required:
                          - serviceName
                          type: object
                        restart:
                          description: The service to restart.
                          properties:
                            serviceName:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              minLength: 1
                              type: string
                          required:
                          - serviceName
                          type: object
                        restartStaticPod:
                          description: A static pod other than etcd.
                          properties:
                            name:
                              description: "The pod's `metadata.name` in its manifest."
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        type:
                          description: What to do.
                          enum:
                          - None
                          - DaemonReload
                          - Reload
                          - Restart
                          - RestartStaticPod
                          - Drain
                          - Reboot
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                        rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                      - message: type Reload needs reload, and no other type may have it
                        rule: "(self.type == 'Reload') == has(self.reload)"
                      - message: type Restart needs restart, and no other type may have it
                        rule: "(self.type == 'Restart') == has(self.restart)"
                    maxItems: 10
                    type: array
                    x-kubernetes-validations:
                    - message: None and Reboot must each be the only action
                      rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                  units:
                    description: "For drop-ins declared under `systemd.units`."
                    items:
                      properties:
                        reload:
                          description: The service to reload.
                          properties:
                            serviceName:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              minLength: 1
                              type: string
                          required:
                          - serviceName
                          type: object
                        restart:
                          description: The service to restart.
                          properties:
                            serviceName:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              minLength: 1
                              type: string
                          required:
                          - serviceName
                          type: object
                        restartStaticPod:
                          description: A static pod other than etcd.
                          properties:
                            name:
                              description: "The pod's `metadata.name` in its manifest."
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        type:
                          description: What to do.
                          enum:
                          - None
                          - DaemonReload
                          - Reload
                          - Restart
                          - RestartStaticPod
                          - Drain
                          - Reboot
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                        rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                      - message: type Reload needs reload, and no other type may have it
                        rule: "(self.type == 'Reload') == has(self.reload)"
                      - message: type Restart needs restart, and no other type may have it
                        rule: "(self.type == 'Restart') == has(self.restart)"
                    maxItems: 10
                    type: array
                    x-kubernetes-validations:
                    - message: None and Reboot must each be the only action
                      rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                type: object
              drain:
                description: "When a pod that holds a drain is overruled. Both times count from the drain's start, and are off by default."
                properties:
                  doNotDisruptToleration:
                    description: "How long a pod that is marked karpenter.sh/do-not-disrupt, or has no controller, may hold a drain, as in `0s`, `90m` or `1d`. It never overrides a PodDisruptionBudget."
                    maxLength: 64
                    pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                    type: string
                  forceAfter:
                    description: When all pods that remain are deleted, whatever their budgets say.
                    maxLength: 64
                    pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                    type: string
                type: object
              healthChecks:
                description: What must still work on a node after a change. A check that passed before and fails afterwards rolls it back.
                items:
                  properties:
                    exec:
                      description: Passes if the command exits with 0. It runs on the node, as root, and with no shell.
                      properties:
                        command:
                          description: The program, and then its arguments.
                          items:
                            type: string
                          minItems: 1
                          type: array
                          x-kubernetes-validations:
                          - message: the first item must name a program
                            rule: "size(self) == 0 || self[0] != ''"
                      required:
                      - command
                      type: object
                    httpGet:
                      description: "Passes on a status from 200 to 399. The server's certificate is not checked."
                      properties:
                        host:
                          description: A name or an IP address. The default is 127.0.0.1.
                          maxLength: 253
                          pattern: "^[-0-9A-Za-z.:]+$"
                          type: string
                        httpHeaders:
                          description: Headers to send.
                          items:
                            properties:
                              name:
                                description: "The header's name."
                                type: string
                              value:
                                description: "The header's value."
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          type: array
                        path:
                          description: "The default is `/`."
                          type: string
                        port:
                          description: "The port's number."
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        scheme:
                          description: The default is HTTP.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                      required:
                      - port
                      type: object
                    name:
                      description: Names the check in reports.
                      maxLength: 253
                      pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
                      type: string
                    podsReady:
                      description: Passes if the node has at least one of these pods, and all that it has are Ready.
                      properties:
                        namespace:
                          description: "The pods' namespace."
                          maxLength: 253
                          pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
                          type: string
                        selector:
                          description: Picks the pods by label.
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                properties:
                                  key:
                                    description: "The label's name."
                                    type: string
                                  operator:
                                    description: How the label relates to the values.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: "The values, for `In` and `NotIn`."
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                              maxItems: 100
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all have these values.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: a selector needs matchLabels or matchExpressions; check their spelling
                            rule: "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)"
                      required:
                      - namespace
                      - selector
                      type: object
                    tcpSocket:
                      description: Passes if the port accepts a connection.
                      properties:
                        host:
                          description: A name or an IP address. The default is 127.0.0.1.
                          maxLength: 253
                          pattern: "^[-0-9A-Za-z.:]+$"
                          type: string
                        port:
                          description: "The port's number."
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    timeoutSeconds:
                      description: How long one run of the check may take. The default is 5.
                      format: int32
                      maximum: 300
                      minimum: 1
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a health check needs exactly one of exec, httpGet, tcpSocket and podsReady
                    rule: "[has(self.exec), has(self.httpGet), has(self.tcpSocket), has(self.podsReady)].exists_one(given, given)"
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              nodeDisruptionPolicy:
                description: Actions by path and by unit.
                properties:
                  files:
                    description: "A changed path takes the entry with the longest matching path: the file's own, or a folder's above it."
                    items:
                      properties:
                        actions:
                          description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                          items:
                            properties:
                              reload:
                                description: The service to reload.
                                properties:
                                  serviceName:
                                    description: "The unit's name, as in `kubelet.service`."
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                required:
                                - serviceName
                                type: object
                              restart:
                                description: The service to restart.
                                properties:
                                  serviceName:
                                    description: "The unit's name, as in `kubelet.service`."
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                required:
                                - serviceName
                                type: object
                              restartStaticPod:
                                description: A static pod other than etcd.
                                properties:
                                  name:
                                    description: "The pod's `metadata.name` in its manifest."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              type:
                                description: What to do.
                                enum:
                                - None
                                - DaemonReload
                                - Reload
                                - Restart
                                - RestartStaticPod
                                - Drain
                                - Reboot
                                type: string
                            required:
                            - type
                            type: object
                            x-kubernetes-validations:
                            - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                              rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                            - message: type Reload needs reload, and no other type may have it
                              rule: "(self.type == 'Reload') == has(self.reload)"
                            - message: type Restart needs restart, and no other type may have it
                              rule: "(self.type == 'Restart') == has(self.restart)"
                          maxItems: 10
                          type: array
                          x-kubernetes-validations:
                          - message: None and Reboot must each be the only action
                            rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                        path:
                          description: "An absolute path: a file or a folder."
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                            rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                      required:
                      - path
                      - actions
                      type: object
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  sshkey:
                    description: "Accepted and reported, but never used: mcfgd does not manage SSH keys."
                    properties:
                      actions:
                        description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                        items:
                          properties:
                            reload:
                              description: The service to reload.
                              properties:
                                serviceName:
                                  description: "The unit's name, as in `kubelet.service`."
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                              required:
                              - serviceName
                              type: object
                            restart:
                              description: The service to restart.
                              properties:
                                serviceName:
                                  description: "The unit's name, as in `kubelet.service`."
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                              required:
                              - serviceName
                              type: object
                            restartStaticPod:
                              description: A static pod other than etcd.
                              properties:
                                name:
                                  description: "The pod's `metadata.name` in its manifest."
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            type:
                              description: What to do.
                              enum:
                              - None
                              - DaemonReload
                              - Reload
                              - Restart
                              - RestartStaticPod
                              - Drain
                              - Reboot
                              type: string
                          required:
                          - type
                          type: object
                          x-kubernetes-validations:
                          - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                            rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                          - message: type Reload needs reload, and no other type may have it
                            rule: "(self.type == 'Reload') == has(self.reload)"
                          - message: type Restart needs restart, and no other type may have it
                            rule: "(self.type == 'Restart') == has(self.restart)"
                        maxItems: 10
                        type: array
                        x-kubernetes-validations:
                        - message: None and Reboot must each be the only action
                          rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                    type: object
                  units:
                    description: "A drop-in declared under `systemd.units` takes its unit's entry first."
                    items:
                      properties:
                        actions:
                          description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                          items:
                            properties:
                              reload:
                                description: The service to reload.
                                properties:
                                  serviceName:
                                    description: "The unit's name, as in `kubelet.service`."
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                required:
                                - serviceName
                                type: object
                              restart:
                                description: The service to restart.
                                properties:
                                  serviceName:
                                    description: "The unit's name, as in `kubelet.service`."
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                required:
                                - serviceName
                                type: object
                              restartStaticPod:
                                description: A static pod other than etcd.
                                properties:
                                  name:
                                    description: "The pod's `metadata.name` in its manifest."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              type:
                                description: What to do.
                                enum:
                                - None
                                - DaemonReload
                                - Reload
                                - Restart
                                - RestartStaticPod
                                - Drain
                                - Reboot
                                type: string
                            required:
                            - type
                            type: object
                            x-kubernetes-validations:
                            - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                              rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                            - message: type Reload needs reload, and no other type may have it
                              rule: "(self.type == 'Reload') == has(self.reload)"
                            - message: type Restart needs restart, and no other type may have it
                              rule: "(self.type == 'Restart') == has(self.restart)"
                          maxItems: 10
                          type: array
                          x-kubernetes-validations:
                          - message: None and Reboot must each be the only action
                            rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                        name:
                          description: "The unit's name, as in `kubelet.service`."
                          maxLength: 255
                          type: string
                      required:
                      - name
                      - actions
                      type: object
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              settings:
                description: "Settings of mcfgd on the nodes. A key in a node's own config.yaml wins."
                properties:
                  bootTimeout:
                    description: "How long the boot after a Reboot may take. The default is `10m`."
                    maxLength: 64
                    pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                    type: string
                  drift:
                    description: "What to do when someone else changes a managed file. The default is `repair`."
                    enum:
                    - repair
                    - report
                    type: string
                  historyLimit:
                    description: "How many changes a node's history keeps. The default is 20."
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  logLevel:
                    description: "How much the daemon logs. The default is `info`."
                    enum:
                    - info
                    - debug
                    type: string
                  metricsAddress:
                    description: "Where the daemon serves metrics, as in `0.0.0.0:9477`. The default is nowhere."
                    maxLength: 64
                    type: string
                  publishLogs:
                    description: "Whether a failed service's last log lines are put on the Node. They may hold secrets. The default is false."
                    type: boolean
                  settleTime:
                    description: "How long a service must stay up. The default is `10s`."
                    maxLength: 64
                    pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                    type: string
                  startTimeout:
                    description: "How long a service may take to start. The default is `90s`."
                    maxLength: 64
                    pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                    type: string
                  trialPod:
                    description: Whether the health gate starts a pod. The default is true.
                    type: boolean
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller has found.
            properties:
              conditions:
                description: "Valid, one of Ready, Reconciling and Stalled, and on `cluster` NodesInPools."
                items:
                  properties:
                    lastTransitionTime:
                      description: "When `status` last changed."
                      format: date-time
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              kubeletKeys:
                description: "Only on `cluster`: the lists in the controller's settings."
                properties:
                  extra:
                    description: "Its `extraKubeletKeys`."
                    items:
                      type: string
                    type: array
                  protected:
                    description: "Its `protectedKubeletKeys`."
                    items:
                      type: string
                    type: array
                required:
                - extra
                - protected
                type: object
              nodeDisruptionPolicyStatus:
                description: "Only on `cluster`: the policies of all MachineConfigurations, as they last merged without an error."
                properties:
                  clusterPolicies:
                    description: The merged entries.
                    properties:
                      files:
                        description: "A changed path takes the entry with the longest matching path: the file's own, or a folder's above it."
                        items:
                          properties:
                            actions:
                              description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                              items:
                                properties:
                                  reload:
                                    description: The service to reload.
                                    properties:
                                      serviceName:
                                        description: "The unit's name, as in `kubelet.service`."
                                        maxLength: 255
                                        minLength: 1
                                        type: string
                                    required:
                                    - serviceName
                                    type: object
                                  restart:
                                    description: The service to restart.
                                    properties:
                                      serviceName:
                                        description: "The unit's name, as in `kubelet.service`."
                                        maxLength: 255
                                        minLength: 1
                                        type: string
                                    required:
                                    - serviceName
                                    type: object
                                  restartStaticPod:
                                    description: A static pod other than etcd.
                                    properties:
                                      name:
                                        description: "The pod's `metadata.name` in its manifest."
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type:
                                    description: What to do.
                                    enum:
                                    - None
                                    - DaemonReload
                                    - Reload
                                    - Restart
                                    - RestartStaticPod
                                    - Drain
                                    - Reboot
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-validations:
                                - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                                  rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                                - message: type Reload needs reload, and no other type may have it
                                  rule: "(self.type == 'Reload') == has(self.reload)"
                                - message: type Restart needs restart, and no other type may have it
                                  rule: "(self.type == 'Restart') == has(self.restart)"
                              maxItems: 10
                              type: array
                              x-kubernetes-validations:
                              - message: None and Reboot must each be the only action
                                rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                            path:
                              description: "An absolute path: a file or a folder."
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: "must be absolute, with no '.', '..', doubled slash or trailing slash"
                                rule: "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')"
                          required:
                          - path
                          - actions
                          type: object
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      sshkey:
                        description: "Accepted and reported, but never used: mcfgd does not manage SSH keys."
                        properties:
                          actions:
                            description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                            items:
                              properties:
                                reload:
                                  description: The service to reload.
                                  properties:
                                    serviceName:
                                      description: "The unit's name, as in `kubelet.service`."
                                      maxLength: 255
                                      minLength: 1
                                      type: string
                                  required:
                                  - serviceName
                                  type: object
                                restart:
                                  description: The service to restart.
                                  properties:
                                    serviceName:
                                      description: "The unit's name, as in `kubelet.service`."
                                      maxLength: 255
                                      minLength: 1
                                      type: string
                                  required:
                                  - serviceName
                                  type: object
                                restartStaticPod:
                                  description: A static pod other than etcd.
                                  properties:
                                    name:
                                      description: "The pod's `metadata.name` in its manifest."
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                type:
                                  description: What to do.
                                  enum:
                                  - None
                                  - DaemonReload
                                  - Reload
                                  - Restart
                                  - RestartStaticPod
                                  - Drain
                                  - Reboot
                                  type: string
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                                rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                              - message: type Reload needs reload, and no other type may have it
                                rule: "(self.type == 'Reload') == has(self.reload)"
                              - message: type Restart needs restart, and no other type may have it
                                rule: "(self.type == 'Restart') == has(self.restart)"
                            maxItems: 10
                            type: array
                            x-kubernetes-validations:
                            - message: None and Reboot must each be the only action
                              rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                        type: object
                      units:
                        description: "A drop-in declared under `systemd.units` takes its unit's entry first."
                        items:
                          properties:
                            actions:
                              description: "What the node does, once for each change. `None` and `Reboot` stand alone."
                              items:
                                properties:
                                  reload:
                                    description: The service to reload.
                                    properties:
                                      serviceName:
                                        description: "The unit's name, as in `kubelet.service`."
                                        maxLength: 255
                                        minLength: 1
                                        type: string
                                    required:
                                    - serviceName
                                    type: object
                                  restart:
                                    description: The service to restart.
                                    properties:
                                      serviceName:
                                        description: "The unit's name, as in `kubelet.service`."
                                        maxLength: 255
                                        minLength: 1
                                        type: string
                                    required:
                                    - serviceName
                                    type: object
                                  restartStaticPod:
                                    description: A static pod other than etcd.
                                    properties:
                                      name:
                                        description: "The pod's `metadata.name` in its manifest."
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type:
                                    description: What to do.
                                    enum:
                                    - None
                                    - DaemonReload
                                    - Reload
                                    - Restart
                                    - RestartStaticPod
                                    - Drain
                                    - Reboot
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-validations:
                                - message: type RestartStaticPod needs restartStaticPod, and no other type may have it
                                  rule: "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)"
                                - message: type Reload needs reload, and no other type may have it
                                  rule: "(self.type == 'Reload') == has(self.reload)"
                                - message: type Restart needs restart, and no other type may have it
                                  rule: "(self.type == 'Restart') == has(self.restart)"
                              maxItems: 10
                              type: array
                              x-kubernetes-validations:
                              - message: None and Reboot must each be the only action
                                rule: "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')"
                            name:
                              description: "The unit's name, as in `kubelet.service`."
                              maxLength: 255
                              type: string
                          required:
                          - name
                          - actions
                          type: object
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                required:
                - clusterPolicies
                type: object
              observedGeneration:
                description: The generation that this status speaks of.
                format: int64
                type: integer
              pools:
                description: The pools that this object is for, separated by commas.
                type: string
              unreachedNodes:
                description: "Only on `cluster`: the nodes that run mcfgd in cluster mode but are in no pool, each with the cause."
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: "only the MachineConfiguration named 'cluster' may hold defaultNodeDisruptionPolicySpecAction and drain"
          rule: "self.metadata.name == 'cluster' || !(has(self.spec.defaultNodeDisruptionPolicySpecAction) || has(self.spec.drain))"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    machineconfiguration.alauda.io/ownField: soakTime
  name: machineconfigpools.machineconfiguration.alauda.io
spec:
  group: machineconfiguration.alauda.io
  names:
    kind: MachineConfigPool
    plural: machineconfigpools
    shortNames:
    - mcp
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.configuration.name"
      name: Config
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Updated\")].status"
      name: Updated
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Updating\")].status"
      name: Updating
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Degraded\")].status"
      name: Degraded
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Effective\")].status"
      name: Effective
      type: string
    - jsonPath: ".status.machineCount"
      name: Nodes
      type: integer
    - jsonPath: ".status.updatedMachineCount"
      name: Up-to-date
      type: integer
    - jsonPath: ".status.readyMachineCount"
      name: Ready
      type: integer
    - jsonPath: ".status.degradedMachineCount"
      name: Failed
      type: integer
    - jsonPath: ".status.conditions[?(@.type==\"Updating\")].reason"
      name: Phase
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      type: date
    - jsonPath: ".status.waitingFor"
      name: Waiting-for
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of nodes that get the same MachineConfigs, and the pace at which a change reaches them.
        properties:
          spec:
            description: Which nodes, which MachineConfigs, and how fast.
            properties:
              machineConfigSelector:
                description: "Picks MachineConfigs by label. The default picks the role that is the pool's name, and for a custom pool `worker` too."
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: "The label's name."
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: "The values, for `In` and `NotIn`."
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                    maxItems: 100
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: a selector needs matchLabels or matchExpressions; check their spelling
                  rule: "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)"
              maintenanceWindows:
                description: When a Drain or a Reboot may begin. With none, at any time. Other changes and rollbacks never wait.
                items:
                  properties:
                    days:
                      description: "The days on which it opens, as in `Saturday`, `Sat` or `Mon-Fri`. The default is every day."
                      items:
                        type: string
                      minItems: 1
                      type: array
                    end:
                      description: "When it closes. A time before `start` is on the next day."
                      pattern: "^ *[0-2]?[0-9](:[0-5][0-9]){0,2} *([aApP][mM])? *$"
                      type: string
                    start:
                      description: "When it opens, as in `22:00`."
                      pattern: "^ *[0-2]?[0-9](:[0-5][0-9]){0,2} *([aApP][mM])? *$"
                      type: string
                    timeZone:
                      description: "An IANA name, as in `Europe/Berlin`. The default is `UTC`."
                      type: string
                  required:
                  - start
                  - end
                  type: object
                maxItems: 20
                type: array
              maxUnavailable:
                description: "How many nodes may be unavailable, for any cause, before the rollout waits: a number, or a percentage that is rounded down to at least 1. The default is 1."
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be at least 1, or from 1% to 100%; to stop a rollout, set paused
                  rule: "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')"
              nodeNames:
                description: Picks nodes by name.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              nodeSelector:
                description: "Picks nodes by label. `master` beats a custom pool, which beats `worker`."
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: "The label's name."
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: "The values, for `In` and `NotIn`."
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                    maxItems: 100
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: a selector needs matchLabels or matchExpressions; check their spelling
                  rule: "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)"
              paused:
                description: True stops the rollout. A drain that is under way is called off, and a node that has begun to write a change finishes it. New nodes still get the last verified rendering.
                type: boolean
              progressDeadline:
                description: "How long a node may take before the condition Stalled names it. The default is `10m`."
                maxLength: 64
                pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                type: string
              soakTime:
                description: "How long the first node must stay well on a new rendering before the rest follow, as in `10m`. The default is no time."
                maxLength: 64
                pattern: "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$"
                type: string
            type: object
            x-kubernetes-validations:
            - message: nodeSelector and nodeNames exclude each other
              rule: "!(has(self.nodeSelector) && has(self.nodeNames))"
          status:
            default:
              observedGeneration: -1
            description: How far the rollout has got.
            properties:
              canary:
                description: The node that is trying a new rendering first.
                properties:
                  configuration:
                    description: The rendering that it tries.
                    type: string
                  doubtedSince:
                    description: Since when it has had the rendering without being able to verify it.
                    format: date-time
                    type: string
                  goodSince:
                    description: Since when it has been Done, verified and Ready.
                    format: date-time
                    type: string
                  hasFaltered:
                    description: It has been good, and then was not.
                    type: boolean
                  node:
                    description: "The node's name."
                    type: string
                  standsIn:
                    description: It was down or cordoned when it was chosen, for want of a healthy node.
                    type: boolean
                  uid:
                    description: "Its Node's UID."
                    type: string
                type: object
              conditions:
                description: Updated, Updating, RolledBack, Effective, one of Ready, Reconciling and Stalled, and Degraded with its causes RenderDegraded, NodeDegraded and TargetsDegraded.
                items:
                  properties:
                    lastTransitionTime:
                      description: "When `status` last changed."
                      format: date-time
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              configuration:
                description: The last rendering that passed on its first node. Nodes that join take it.
                properties:
                  name:
                    description: The rendered MachineConfig.
                    type: string
                  source:
                    description: The MachineConfigs that it was made from, in the order in which they merge.
                    items:
                      type: string
                    type: array
                  verifiedAt:
                    description: When it passed on its first node.
                    format: date-time
                    type: string
                required:
                - name
                - source
                type: object
              degradedMachineCount:
                description: Nodes that are Degraded, or on which mcfgd has stopped.
                format: int64
                type: integer
              desiredConfiguration:
                description: "The rendering that the nodes are being moved to: the last one that was not refused, or that of a rollback."
                properties:
                  name:
                    description: The rendered MachineConfig.
                    type: string
                  source:
                    description: The MachineConfigs that it was made from, in the order in which they merge.
                    items:
                      type: string
                    type: array
                  verifiedAt:
                    description: When it passed on its first node.
                    format: date-time
                    type: string
                required:
                - name
                - source
                type: object
              failures:
                description: "The last ten renderings that failed. No node gets one of them before `mcfgd cluster retry`."
                items:
                  properties:
                    configuration:
                      description: The rendering that failed.
                      type: string
                    from:
                      description: The rendering that the node had.
                      type: string
                    node:
                      description: The first node on which it did.
                      type: string
                    reason:
                      description: What the node said.
                      type: string
                    refused:
                      description: The node refused it, and so wrote nothing.
                      type: boolean
                  required:
                  - configuration
                  - node
                  - reason
                  - refused
                  type: object
                type: array
              history:
                description: The last ten renderings that passed on their first node, the latest first.
                items:
                  properties:
                    name:
                      description: The rendered MachineConfig.
                      type: string
                    pathCount:
                      description: How many such paths there are.
                      format: int64
                      type: integer
                    paths:
                      description: The first 20 of the paths in which it differs from the rendering that passed before it.
                      items:
                        type: string
                      type: array
                    verifiedAt:
                      description: When it passed on its first node.
                      format: date-time
                      type: string
                  required:
                  - name
                  - verifiedAt
                  - paths
                  - pathCount
                  type: object
                type: array
              lostCanaries:
                description: The nodes that were to try the desired rendering, and vanished or gave no proof.
                properties:
                  configuration:
                    description: The rendering that they were to try.
                    type: string
                  nodes:
                    description: Their names.
                    items:
                      type: string
                    type: array
                required:
                - configuration
                - nodes
                type: object
              machineCount:
                description: Nodes in the pool.
                format: int64
                type: integer
              nextWindow:
                description: When the maintenance window opens that the rollout waits for.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status speaks of.
                format: int64
                type: integer
              observedInputs:
                description: "A digest of the versions of the objects that this status speaks of, which `mcfgd cluster wait` checks."
                type: string
              observedRetry:
                description: "The last `mcfgd cluster retry` that this status speaks of."
                type: string
              observedSecrets:
                description: The same for the Secrets that those objects name. It says nothing of their values.
                type: string
              readyMachineCount:
                description: Updated nodes that are Ready, are not cordoned, and run mcfgd.
                format: int64
                type: integer
              unavailableMachineCount:
                description: Nodes that are not Ready, are cordoned, or are not Done with what they were assigned.
                format: int64
                type: integer
              unrecorded:
                description: "Renderings that nodes run and that the cluster has no record of. `mcfgd cluster release` lets them go."
                items:
                  type: string
                type: array
              updatedMachineCount:
                description: Nodes that are Done with the desired rendering.
                format: int64
                type: integer
              waitingFor:
                description: What the node that has been at work for longest says of itself, or why the pool has stalled.
                type: string
              zone:
                description: The zone whose nodes are being updated.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: "a pool's name is a role, so it has at most 63 characters"
          rule: "size(self.metadata.name) <= 63"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcfgd-controller
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - machineconfigs.machineconfiguration.alauda.io
  - machineconfigurations.machineconfiguration.alauda.io
  - machineconfigpools.machineconfiguration.alauda.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - machineconfiguration.alauda.io
  resources:
  - machineconfigs
  - machineconfigurations
  - machineconfigpools
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - machineconfiguration.alauda.io
  resources:
  - machineconfigs/status
  - machineconfigurations/status
  - machineconfigpools/status
  verbs:
  - update
- apiGroups:
  - machineconfiguration.alauda.io
  resources:
  - machineconfigs
  verbs:
  - delete
- apiGroups:
  - machineconfiguration.alauda.io
  resources:
  - machineconfigpools
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - mcfgd-node
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcfgd-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mcfgd-controller
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: mcfgd-controller
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcfgd-controller
  namespace: kube-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - mcfgd-controller
  resources:
  - leases
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: mcfgd-controller
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcfgd-controller
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: mcfgd-controller
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcfgd-controller
  namespace: mcfgd
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  - rolebindings
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller
  namespace: mcfgd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: mcfgd-controller
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcfgd-controller-chart
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mcfgd-controller
subjects:
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: mcfgd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller-chart
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: mcfgd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller-chart
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: mcfgd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcfgd-controller-chart
  namespace: mcfgd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcfgd-controller
subjects:
- kind: ServiceAccount
  name: mcfgd-controller
  namespace: mcfgd
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: mcfgd-controller
  name: mcfgd-controller
  namespace: mcfgd
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: mcfgd-controller
  name: mcfgd-controller
  namespace: mcfgd
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mcfgd-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcfgd-controller
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            weight: 100
      automountServiceAccountToken: false
      containers:
      - args:
        - controller
        - "--metrics-address"
        - "[::]:9478"
        - "--all-workers"
        image: mcfgd
        livenessProbe:
          failureThreshold: 10
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 30
          timeoutSeconds: 5
        name: controller
        ports:
        - containerPort: 9478
          name: metrics
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          name: credentials
          readOnly: true
        - mountPath: /etc/mcfgd
          name: settings
          readOnly: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: mcfgd-controller
      tolerations:
      - key: machineconfiguration.alauda.io/unconfigured
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: mcfgd-controller
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        nodeTaintsPolicy: Honor
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
      volumes:
      - name: credentials
        projected:
          sources:
          - serviceAccountToken:
              path: token
          - configMap:
              name: kube-root-ca.crt
          - downwardAPI:
              items:
              - fieldRef:
                  fieldPath: metadata.namespace
                path: namespace
      - configMap:
          name: mcfgd-controller
          optional: true
        name: settings
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/name: mcfgd-node
  name: mcfgd-node
  namespace: mcfgd
spec:
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: mcfgd-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcfgd-node
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - node-pod
        - install
        - /host
        image: mcfgd
        name: node
        readinessProbe:
          exec:
            command:
            - /usr/bin/mcfgd
            - node-pod
            - probe
          failureThreshold: 2
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 1m
            memory: 16Mi
        securityContext:
          privileged: true
          runAsGroup: 0
          runAsUser: 0
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /host
          mountPropagation: HostToContainer
          name: host
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 240
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /
          type: Directory
        name: host
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 1
    type: RollingUpdate
