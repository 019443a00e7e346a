#!/usr/bin/env bash
# Runs a command on node1, the first of two hosts that are joined by a link of 1 Gbit/s each way.
#
#   two_hosts.sh COMMAND...
#
# The hosts are namespaces with no route to anywhere else. The kernel removes them, with all their
# processes, when the command ends. Needs root and iproute2.
set -euo pipefail
if [ -z "${INSIDE_TWO_HOSTS:-}" ]; then
    [ "$(id -u)" = 0 ] && command -v tc > /dev/null || { echo "error: run this as root, with iproute2 installed" >&2; exit 1; }
    INSIDE_TWO_HOSTS=1 exec unshare --net --mount --uts --ipc --pid --mount-proc --kill-child bash "$0" "$@"
fi

hostname node1
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
printf '127.0.0.1 localhost\n10.77.0.1 node1\n10.77.0.2 node2\n' > /run/hosts
mount --bind /run/hosts /etc/hosts

ip netns attach node1 $$
ip netns add node2
ip link add name eth0 type veth peer name eth0 netns node2
for number in 1 2; do
    ip -n node$number address add 10.77.0.$number/24 dev eth0
    ip -n node$number link set lo up
    ip -n node$number link set eth0 up
    # What fits in the bucket passes at once, so a large one would flatter short messages. A small one also
    # makes the filter cut the kernel's long packets into Ethernet frames, so that every header is counted.
    tc -n node$number qdisc add dev eth0 root tbf rate 1gbit burst 16kb latency 50ms
done
for number in 1 2; do
    until ip -n node$number link show eth0 | grep -q 'state UP'; do sleep 0.05; done
done
"$@"
