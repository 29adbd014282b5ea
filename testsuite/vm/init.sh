#!/bin/sh
# init.sh - the guest's first process: set the machine up, run the suites, power off.
[ $$ = 1 ] || exit 1
export PATH=/bin LD_LIBRARY_PATH=/lib
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

failed=0
run() {
	"$@" || failed=$((failed + 1))
}

# The kernel finds the disk in the background.
for _ in $(seq 100); do
	[ -b /dev/nvme0n1 ] || sleep 0.1
done

if [ "$PIN_VM_STAGE" = cgroup1 ]; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	mkdir /sys/fs/cgroup/memory /sys/fs/cgroup/unified
	mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
	mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
	run guest-limits
else
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	echo '+memory +cpuset' >/sys/fs/cgroup/cgroup.subtree_control
	run guest-numa
	run env PIN_VM_MEMBIND=1 numactl --membind=2,3 guest-numa
	run guest-limits
	mkswap /dev/nvme0n1 >/dev/null
	run swapon /dev/nvme0n1
	run guest-swap
fi

run grep -qx 'oom_kill 0' /proc/vmstat
echo "guest $PIN_VM_STAGE: $failed failed"
poweroff -f
