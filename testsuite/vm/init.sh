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

example_skips() {
	reason=$(rdma_write 2>&1)
	[ $? = 77 ] && echo "$reason" | grep 'no RDMA device'
}

# The guest has no network card, so the packets never leave its loopback.
start_soft_roce() {
	for module in /modules/*; do
		insmod "$module" || return
	done
	ip link set lo up && rdma link add rxe0 type rxe netdev lo || return
	# The kernel gives the port its addresses in the background.
	for _ in $(seq 100); do
		grep -qs ffff:7f00:0001 /sys/class/infiniband/rxe0/ports/1/gids/1 && return
		sleep 0.1
	done
	echo "rxe0 did not get the loopback's address"
	return 1
}

if [ "$PIN_VM_STAGE" = rdma ]; then
	run example_skips
	run start_soft_roce
	run rdma_write
	run guest-rdma
elif [ "$PIN_VM_STAGE" = spaces ]; then
	run guest-spaces
elif [ "$PIN_VM_STAGE" = segments ] || [ "$PIN_VM_STAGE" = gigantic ]; then
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	echo '+memory +cpuset' >/sys/fs/cgroup/cgroup.subtree_control
	run guest-segments
elif [ "$PIN_VM_STAGE" = cgroup1 ]; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	mkdir /sys/fs/cgroup/memory /sys/fs/cgroup/unified
	mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
	mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
	run guest-limits
	run guest-ranks
else
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	echo '+memory +cpuset' >/sys/fs/cgroup/cgroup.subtree_control
	run guest-numa
	run env PIN_VM_MEMBIND=1 numactl --membind=2,3 guest-numa
	run guest-limits
	run guest-ranks
	# The kernel finds the disk in the background.
	for _ in $(seq 100); do
		[ -b /dev/nvme0n1 ] || sleep 0.1
	done
	mkswap /dev/nvme0n1 >/dev/null
	run swapon /dev/nvme0n1
	run guest-swap
	run env LD_PRELOAD=/bin/libpinalloc-preload.so guest-malloc
fi

run grep -qx 'oom_kill 0' /proc/vmstat
echo "guest $PIN_VM_STAGE: $failed failed"
poweroff -f
