#!/usr/bin/env bash
# What a launcher takes for ssh: remote.sh HOST COMMAND. The host has a name and shared memory of its own.
while [[ $1 == -* ]]; do shift; done
exec ip netns exec "$1" unshare --uts --ipc bash -c "hostname $1; mount -t tmpfs none /dev/shm; ${*:2}"
