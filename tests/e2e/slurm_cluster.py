"""munged, slurmctld and slurmd in namespaces of their own, with gpuvet where a package would put it."""

import re
import subprocess

from commands import CLIENT, PACKAGING, run
from harness import eventually

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
{nodes}
PartitionName=gpu Nodes=ALL Default=YES
"""
ONE_NODE = """GresTypes=gpu,shard
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:2,shard:4"""

# What is written under /etc and /usr goes to a tmpfs, and ends with the namespaces.
START = """
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs tmpfs /run
for tree in etc usr; do
    mkdir /run/$tree.upper /run/$tree.work
    mount -t overlay overlay -o lowerdir=/$tree,upperdir=/run/$tree.upper,workdir=/run/$tree.work /$tree
done
mkdir -p /run/{munge,slurmctld,slurmd,gpuvet} /etc/{slurm,gpuvet} /usr/share/gpuvet
cp -r "$2/slurm" /usr/share/gpuvet/
ln -sf "$3" /usr/bin/gpuvet
cp "$1/slurm.conf" /etc/slurm/
mount -t tmpfs -o dev tmpfs /run/slurmd
# With plain files, jobs run but the prolog gets no GPU variables. These are other names for /dev/null.
mknod /run/slurmd/nvidia1 c 1 3
mknod /run/slurmd/nvidia2 c 1 3
echo 'NodeName=other[1-4] Name=gpu File=/run/slurmd/nvidia0
NodeName=localhost,another Name=gpu File=/run/slurmd/nvidia[1-2] # AutoDetect=nvml' >/etc/slurm/gres.conf
mungekey --create --keyfile /run/munge/key
munged --force --foreground --key-file /run/munge/key --seed-file /run/munge/seed &
until [[ -S /run/munge/munge.socket.2 ]]; do sleep 0.05; done
slurmctld -D &
eval "$4"
touch "$1/started"
wait
"""


class Cluster:
    """One node with two GPUs."""

    def __init__(self, folder, daemon):
        slurmd = f"ln -s {daemon.socket} /run/gpuvet/api.sock; while :; do slurmd -D || :; done &"
        self._start(folder, ONE_NODE, slurmd)

    def _start(self, folder, nodes, slurmds):
        self.folder, self.settings = folder, SETTINGS.format(folder=folder, nodes=nodes)
        self.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        (folder / "slurm.conf").write_text(self.settings)
        namespaces = ["unshare", "--mount", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        arguments = [folder, PACKAGING, CLIENT, slurmds]
        with (folder / "start.log").open("w") as log:
            command = [*namespaces, "bash", "-ec", START, "-", *arguments]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def wait_for_start(self):
        eventually(lambda: self.process.poll() is not None or (self.folder / "started").exists())
        assert self.process.poll() is None, (self.folder / "start.log").read_text()
        self.wait_for_state("idle")

    def shell(self, script, check=True):
        joined = [
            f"--{name}=/proc/{self.process.pid}/ns/{file}"
            for name, file in {"mount": "mnt", "net": "net", "uts": "uts", "pid": "pid_for_children"}.items()
        ]
        done = run("nsenter", *joined, "bash", "-eo", "pipefail", "-c", f"cd /run; {script}", env=self.env)
        assert not check or done.returncode == 0, done
        return done

    def restart_with(self, more_settings, gres_conf):
        """slurmd starts again with these files."""
        settings = self.settings + more_settings
        self.shell(f"echo '{settings}' >/etc/slurm/slurm.conf; echo '{gres_conf}' >/etc/slurm/gres.conf")
        before = self._slurmd_pid()
        self.shell(f"scontrol reconfigure; kill {before}")
        eventually(lambda: self._slurmd_pid() not in ("", before), every=0.1)
        self.wait_for_state("idle")

    def _slurmd_pid(self):
        return self.shell("scontrol show slurmd | sed -n 's/^Slurmd PID *= //p'", check=False).stdout.strip()

    def gpus(self):
        """The numbers of the device files, in slurmd's own order."""
        return [int(n) for n in re.findall(r"Name=gpu .*File=\S*(\d)", self.shell("slurmd -G").stderr)]

    def node(self):
        """Its state and its reason."""
        return self.shell("sinfo -h -N -o '%T|%E'", check=False).stdout.strip().partition("|")[::2]

    def wait_for_state(self, state):
        return eventually(lambda: (node := self.node())[0] == state and node, timeout=60, every=0.1)[1]

    def stop(self):
        self.process.kill()
        self.process.wait()


class Partition(Cluster):
    """A node for each of `daemons`, by name. On each, the client's default socket is that node's daemon."""

    def __init__(self, folder, daemons):
        nodes, slurmds = ["SlurmdSpoolDir=/run/slurmd/%n", "SlurmdPidFile=/run/slurmd/%n.pid"], []
        for port, (name, daemon) in enumerate(daemons.items(), 7000):
            nodes.append(f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs=2")
            own = f"mount -t tmpfs tmpfs /run/gpuvet; ln -s {daemon.socket} /run/gpuvet/api.sock"
            slurmds.append(f"unshare --mount sh -ec '{own}; exec slurmd -D -N {name}' &")
        self._start(folder, "\n".join(nodes), "\n".join(slurmds))

    def node(self):
        """The state of all, if they agree."""
        return self.shell("sinfo -h -o %T", check=False).stdout.strip(), ""
