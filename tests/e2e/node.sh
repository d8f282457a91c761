#!/bin/bash
# A node with a real kubelet, containerd and runc. run.py starts this without privilege, as process 1
# of new namespaces, and it all ends when standard input closes.
# $1 holds the programs. The kubelet starts once $1/kubeconfig and $1/ca.crt are there.
set -euo pipefail
given=$1
export PATH=$given/bin:$given/usr/bin:$given/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin
[ $$ = 1 ] && [ "$(awk '{print $2}' /proc/self/uid_map)" != 0 ] || {
  echo "refusing to run outside namespaces, or as the machine's root" >&2
  exit 1
}

# A kubelet refuses a loopback address. This one exists in this network namespace alone.
address=10.99.0.1
busybox ip link set lo up
busybox ip address add $address/32 dev lo
busybox hostname real
for private in /run /var/lib /var/log; do mount -t tmpfs none $private; done
# The machine's kernel settings and control groups stay as they are.
mount -o bind,ro /proc/sys /proc/sys
findmnt -rn -t cgroup,cgroup2 -o TARGET | xargs -rn1 mount -o remount,bind,ro
mkdir -p /run/node/{cni,image/bin}
cd /run/node
export HOME=$PWD TMPDIR=$PWD
echo isolated

# The namespace maps one user and one group, so runc must not be asked for another.
cat >runc <<'END'
#!/bin/bash
if [[ $* =~ --bundle\ ([^ ]+) ]]; then
  sed -Ei 's/,"gid=5"//; s/,"additionalGids":\[[0-9,]*\]//' "${BASH_REMATCH[1]}/config.json"
fi
exec runc "$@"
END
chmod +x runc
busybox ip link add pods type bridge
busybox ip link set pods up
cat >cni/pods.conflist <<END
{"name": "pods", "cniVersion": "0.4.0", "plugins": [
  {"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
image=berth.invalid/busybox:1
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$image"
  disable_apparmor = true
  disable_cgroup = true
  restrict_oom_score_adj = true
  cni.bin_dir = "$given/usr/lib/cni"
  cni.conf_dir = "$PWD/cni"
  containerd.snapshotter = "native"
  containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
  containerd.runtimes.runc.options.BinaryName = "$PWD/runc"
END
containerd --config containerd.toml >&2 &

cp "$(command -v busybox)" image/bin/
busybox --list | grep -vx busybox | xargs -I{} ln -s busybox image/bin/{}
tar -C image -cf layer.tar .
cat >image.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
echo "[{\"RepoTags\": [\"$image\"], \"Config\": \"image.json\", \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar -c layer.tar image.json manifest.json |
  ctr --connect-timeout 60s --namespace k8s.io images import --snapshotter native - >&2

cat >kubelet.yaml <<END
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
address: $address
authentication: {x509: {clientCAFile: $given/ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: $given/static
volumePluginDir: $PWD/volume-plugins
containerLogMaxSize: 1Gi
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
END
{
  until [ -e "$given/kubeconfig" ]; do sleep 0.1; done
  exec kubelet --config kubelet.yaml --kubeconfig "$given/kubeconfig" --node-ip $address
} >&2 &
read -r || true
