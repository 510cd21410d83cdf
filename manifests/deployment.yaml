apiVersion: apps/v1
kind: Deployment
metadata:
  name: py-scheduler
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: py-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: py-scheduler}
    spec:
      serviceAccountName: py-scheduler
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      securityContext:
        # No user is fixed, since OpenShift assigns one. Elsewhere the image's own user applies.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: py-scheduler}
      containers:
        - name: py-scheduler
          image: py-scheduler
          command: [py-scheduler]
          args:
            - run
            - --leader-elect
            - --config=/etc/py-scheduler/config.yaml
            - --http-address=:10260
            - --log-format=json
          env:
            # Writable under a read-only root. An emptyDir would make `kubectl drain` refuse the node.
            - {name: TMPDIR, value: /dev/shm}
            # Some libraries ask for the user's name, which an assigned user may lack.
            - {name: USER, value: py-scheduler}
          ports:
            - {name: http, containerPort: 10260}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/py-scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: py-scheduler-config}
