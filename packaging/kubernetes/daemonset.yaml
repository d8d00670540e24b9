apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpuvet
  labels:
    app.kubernetes.io/name: gpuvet
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpuvet
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpuvet
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "19400"
    spec:
      runtimeClassName: nvidia
      priorityClassName: system-node-critical
      nodeSelector:
        nvidia.com/gpu.present: "true"
      # The daemon holds the driver open, and a drain leaves DaemonSets alone. The GPU Operator changes these labels
      # before a driver upgrade or a MIG change, and the pod then leaves until they are back. A node may lack them.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: nvidia.com/gpu.deploy.device-plugin
                    operator: NotIn
                    values: [paused-for-driver-upgrade, paused-for-mig-change]
                  - key: nvidia.com/gpu.deploy.client
                    operator: NotIn
                    values: [paused-for-driver-upgrade, paused-for-mig-change]
      # A node that is tainted for a bad GPU still needs its daemon.
      tolerations:
        - operator: Exists
      # The driver names processes by the host's ids, and the daemon must tell its own from tenants.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      # The runtime puts the driver into a container only as it starts, and starts one without it while the driver
      # is not loaded yet. So this one fails until then, and the kubelet starts it again.
      initContainers:
        - name: await-driver
          image: gpuvet
          command: [sh, -c, 'command -v nvidia-smi || { echo "the NVIDIA driver is not ready on this node"; exit 1; }']
          env:
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true # NVIDIA's runtime can be set to honour the variable only then
            readOnlyRootFilesystem: true
      containers:
        - name: gpuvetd
          image: gpuvet
          command: [gpuvetd, --node-name, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # It sees every GPU this way. To request nvidia.com/gpu would take one away from tenants.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
          ports:
            - name: http
              containerPort: 19400
            - name: https
              containerPort: 19443
          # None depends on the GPUs: a failed GPU must neither restart the daemon nor take it out of the Service.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /livez, port: http}
          # No limits: a throttled CPU would slow the checks, and the memory grows with the GPUs.
          resources:
            requests:
              cpu: 100m
              memory: 1Gi
          securityContext:
            privileged: true # for /dev/kmsg
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: settings, mountPath: /etc/gpuvet, readOnly: true}
            - {name: tls, mountPath: /etc/gpuvet-tls, readOnly: true}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: run, mountPath: /run/gpuvet}
            - {name: shm, mountPath: /dev/shm}
            - {name: state, mountPath: /var/lib/gpuvet}
            - {name: preflight, mountPath: /var/lib/gpuvet/preflight-token, subPath: token, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: gpuvet-settings}
        - name: tls
          secret: {secretName: gpuvet-tls, defaultMode: 0400}
        - name: preflight
          secret: {secretName: gpuvet-preflight, defaultMode: 0400}
        # In the pod's own /sys, the kernel shows the InfiniBand ports without their counters.
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: run
          emptyDir: {}
        # NCCL can need more shared memory than a container's 64 MiB.
        - name: shm
          emptyDir: {medium: Memory}
        # Latched findings must outlive the pod.
        - name: state
          hostPath: {path: /var/lib/gpuvet, type: DirectoryOrCreate}
