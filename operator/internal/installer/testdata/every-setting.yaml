# Gives nearly every setting of the charts a value other than its default.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  revision: blue
  meshConfig:
    trustDomain: example.com
    discoverySelectors: [{matchLabels: {mesh: "yes"}}]
  values:
    global:
      hub: example.com/global
      tag: 1.10
      variant: debug
      imagePullPolicy: Always
      imagePullSecrets: [global]
      priorityClassName: system-cluster-critical
      logging: {level: "default:debug"}
      logAsJson: true
      multiCluster: {clusterName: east}
      proxy: {clusterDomain: east.local, hub: example.com/istio, tag: 1.30, image: proxy, logLevel: info, componentLogLevel: "http:debug", resources: {limits: {cpu: 3}}}
      waypoint:
        resources: {limits: {cpu: null}}
        nodeSelector: {pool: mesh}
        tolerations: [{key: mesh, operator: Exists}]
      networkPolicy: {enabled: true}
      caAddress: ca.example.com:443
    gateways: {securityContext: {fsGroup: 7}, seccompProfile: {type: Unconfined}}
    gatewayClasses: {istio: {service: {spec: {type: ClusterIP}}}}
    pilot:
      secretAccess: {scope: Namespaces, namespaces: [istio-system, edge]}
      plaintextXDS: true
      keepaliveMaxServerConnectionAge: 1h
      taint: {enabled: true, name: example.com/wait}
      autoscaleMin: 2
      autoscaleMax: 3
      autoscaleBehavior: {scaleDown: {stabilizationWindowSeconds: 60}}
      memory: {targetAverageUtilization: 70}
      rollingMaxSurge: 1
      rollingMaxUnavailable: 0
      resources: &resources {requests: {cpu: 0.5}, limits: {cpu: 2, memory: 1Gi}}
      env: {NUMBER: 1000000, FLAG: true, TEXT: "a: b\n- \"c\" {{ .d }}", FROM: {valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}}
      envVarFrom: [{configMapRef: {name: extra}}]
      extraContainerArgs: [--a=b]
      volumes: &volumes [{name: extra, configMap: {name: extra, defaultMode: 0440}}]
      volumeMounts: &mounts [{name: extra, mountPath: /extra}]
      seccompProfile: {type: Unconfined}
      affinity: &affinity
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: pool, operator: Exists}]}}
      nodeSelector: {pool: 1}
      tolerations: &tolerations [{operator: Exists}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      podLabels: &strings {number: 1, flag: true}
      podAnnotations: *strings
      deploymentLabels: *strings
      deploymentAnnotations: *strings
      serviceAnnotations: *strings
      serviceAccountAnnotations: *strings
      ipFamilies: [IPv4]
      ipFamilyPolicy: SingleStack
    cni:
      hub: example.com/cni
      tag: 2
      pullPolicy: Never
      cniBinDir: /bin dir
      skipBinDirCheck: true
      cniConfDir: /conf
      cniNetnsDir: /netns
      cniConfFileName: 10-a.conflist
      chained: false
      istioOwnedCNIConfig: true
      istioOwnedCNIConfigFileName: 01-b.conflist
      excludeNamespaces: [kube-system, 123]
      ambient:
        enablementSelectors: [{namespaceSelector: {matchLabels: {mesh: "yes"}}}]
        dnsCapture: no
        ipv6: false
        shareHostNetworkNamespace: true
      logging: {level: warn}
      terminationGracePeriodSeconds: 5
      rollingMaxUnavailable: 50%
      resources: *resources
      resourceQuotas: {enabled: true, pods: 10}
      env: {AMBIENT_AUDIT_INTERVAL: 2s}
      seccompProfile: {type: RuntimeDefault}
      seLinuxOptions: {type: spc_t}
      affinity: *affinity
      tolerations: *tolerations
      daemonSetLabels: *strings
      podLabels: *strings
      podAnnotations: *strings
    ztunnel:
      hub: example.com/ztunnel
      tag: 3.0
      imagePullSecrets: [own]
      resourceName: tunnel
      peerCaCrl: {enabled: true}
      logLevel: debug
      terminationGracePeriodSeconds: 60
      updateStrategy: {type: OnDelete}
      resources: *resources
      resourceQuotas: {enabled: true}
      env: {RUST_BACKTRACE: 0}
      volumes: *volumes
      volumeMounts: *mounts
      seLinuxOptions: {type: spc_t}
      affinity: *affinity
      nodeSelector: {pool: 1}
      tolerations: *tolerations
      dnsPolicy: None
      dnsConfig: {nameservers: [192.0.2.1]}
      labels: *strings
      annotations: *strings
      podLabels: *strings
      podAnnotations: *strings
