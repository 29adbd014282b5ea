#!/bin/bash
# run.sh - boot a guest with four NUMA nodes and run the given programs' suites in it.
#
#   PIN_VM_KERNEL       an x86-64 kernel with NUMA, cgroups, hugetlb, swap and NVMe built in
#                       (default: Debian's cloud kernel, downloaded once and not installed)
#   PIN_VM_RDMA_KERNEL  a folder with `vmlinuz' and the modules of Soft-RoCE that are named below
#                       (default: from Debian's generic kernel, likewise)
#   PIN_VM_CACHE        where the downloads are kept (default: ~/.cache/pinalloc)
#   PIN_VM_STAGES       the boots to run (default: cgroup2 cgroup1 segments gigantic spaces rdma)
#   PIN_VM_REQUIRED     if set, a missing tool or kernel is a failure instead of a skip
set -euo pipefail

here=$(dirname "$0")
cache=${PIN_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pinalloc}
result=PASS stage=
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# In the order of loading.
rdma_modules=(crc32_generic udp_tunnel ip6_udp_tunnel ib_core ib_uverbs rdma_rxe)

skip() {
	if [ -n "${PIN_VM_REQUIRED:-}" ]; then
		echo "FAIL: check-vm${stage:+ $stage}: $1" >&2
		exit 1
	fi
	echo "SKIP: check-vm${stage:+ $stage}: $1"
	[ "$result" = PASS ] || exit 1 # an earlier boot has failed
	exit 77
}

need() {
	command -v "$1" >/dev/null || skip "$1 was not found (Debian package $2)"
}

# download_kernel METAPACKAGE FOLDER [MODULE...] - the kernel comes last, as it marks success.
download_kernel() {
	local package module patterns=('./boot/vmlinuz-*') unpacked=$work/$1
	package=$(LC_ALL=C apt-cache depends "$1" 2>/dev/null |
		awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2; exit }') || return
	[ -n "$package" ] || return
	for module in "${@:3}"; do
		patterns+=("*/$module.ko*")
	done
	echo "Downloading $package into $2"
	mkdir -p "$unpacked" "$2" && (cd "$unpacked" && apt-get -qq download "$package") &&
		dpkg-deb --fsys-tarfile "$unpacked"/*.deb |
		tar -x -C "$unpacked" --wildcards "${patterns[@]}" &&
		find "$unpacked" -name '*.ko*' -exec mv -t "$2" {} + &&
		mv "$unpacked"/boot/vmlinuz-* "$2/vmlinuz"
}

# find_kernel VARIABLE METAPACKAGE [MODULE...] - see that $kernel is there.
find_kernel() {
	[ ! -r "$kernel" ] || return 0
	if [ -n "${!1:-}" ]; then
		echo "FAIL: check-vm: $1 leads to $kernel, which cannot be read" >&2
		exit 1
	fi
	download_kernel "$2" "$(dirname "$kernel")" "${@:3}" ||
		skip "apt-get could not download $2; name a kernel in $1"
}

# Copies a program into the guest, with its libraries and its loader.
add_program() {
	local library
	cp "$1" "$work/root/bin/"
	{ ldd "$1" 2>/dev/null || true; } | sed -n 's/.*=> \(\/.*\) (0x.*/\1/p' |
		while IFS= read -r library; do cp -fL "$library" "$work/root/lib/"; done
}

make_root() {
	local program
	mkdir -p "$work"/root/{bin,dev,lib,lib64,proc,sys,tmp}
	install -m 755 "$here/init.sh" "$work/root/init"
	cp -L /lib64/ld-linux-x86-64.so.2 "$work/root/lib64/"
	# numactl brings libnuma, which the library loads by name.
	for program in "$(command -v busybox)" "$(command -v numactl)" "$@"; do
		add_program "$program"
	done
	ln -s busybox "$work/root/bin/sh"
}

# Sets $kernel to one with Soft-RoCE, which the cloud kernel lacks, and adds the rest to the root.
prepare_rdma() {
	local provider module i=0 folder=${PIN_VM_RDMA_KERNEL:-$cache/rdma}
	[ -e "$work/root/bin/guest-rdma" ] ||
		skip "configure did not find libibverbs (Debian package libibverbs-dev)"
	PATH=$PATH:/usr/sbin
	need rdma iproute2
	provider=$(compgen -G "$(pkg-config --variable=libdir libibverbs)/libibverbs/librxe-*.so") ||
		skip "the rxe provider was not found (Debian package ibverbs-providers)"
	kernel=$folder/vmlinuz
	find_kernel PIN_VM_RDMA_KERNEL linux-image-amd64 "${rdma_modules[@]}"

	mkdir -p "$work"/root/{modules,etc/libibverbs.d}
	for module in "${rdma_modules[@]}"; do
		cp "$folder/$module".ko* "$work/root/modules/$((i++))-$module"
	done
	add_program "$(command -v rdma)"
	cp -L "$provider" "$work/root/lib/"
	echo 'driver rxe' >"$work/root/etc/libibverbs.d/rxe.driver"
}

# Each sets $layout.  The first is described in guest.h, and the second in spaces.c.
# shellcheck disable=SC2054 # The commas are QEMU's.
lay_out_nodes() {
	layout=(-smp 4,sockets=4
		-object memory-backend-ram,id=ram0,size=448M -numa node,nodeid=0,cpus=0,memdev=ram0
		-numa node,nodeid=1,cpus=1
		-object memory-backend-ram,id=ram2,size=384M -numa node,nodeid=2,cpus=2-3,memdev=ram2
		-object memory-backend-ram,id=ram3,size=192M -numa node,nodeid=3,memdev=ram3
		-numa dist,src=0,dst=1,val=30 -numa dist,src=0,dst=2,val=20
		-numa dist,src=0,dst=3,val=40 -numa dist,src=1,dst=2,val=15
		-numa dist,src=1,dst=3,val=40 -numa dist,src=2,dst=3,val=30)
}

lay_out_spaces() {
	local sizes=(256 256 128 128 256) speeds=(100 100 400 400 30) node other link
	layout=(-smp "2,sockets=2" -machine hmat=on)
	for node in "${!sizes[@]}"; do
		layout+=(-object "memory-backend-ram,id=ram$node,size=${sizes[node]}M"
			-numa "node,nodeid=$node,memdev=ram$node,initiator=$((node % 2))")
		((node >= 2)) || layout[-1]+=,cpus=$node
	done
	for node in "${!sizes[@]}"; do
		link=hmat-lb,initiator=$((node % 2)),target=$node,hierarchy=memory,data-type=access
		layout+=(-numa "$link-latency,latency=100" -numa "$link-bandwidth,bandwidth=${speeds[node]}G")
		for ((other = 0; other < node; other++)); do
			layout+=(-numa "dist,src=$other,dst=$node,val=$(((node + other) % 2 ? 30 : 15))")
		done
	done
}

# Emulation needs no privilege, and is quick enough.
boot() {
	local memory=1024M options=
	case $stage in
	spaces) lay_out_spaces ;;
	gigantic) layout=(-smp 2 -cpu max) memory=2560M options='hugepagesz=1G hugepages=1' ;;
	*) lay_out_nodes ;;
	esac
	(cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initramfs"
	truncate -s 256M "$work/disk"
	timeout --foreground 600 qemu-system-x86_64 -accel tcg -nodefaults -nic none -display none \
		-no-reboot -serial stdio -m "$memory" "${layout[@]}" \
		-drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" \
		-device nvme,drive=disk,serial=pinalloc \
		-kernel "$kernel" -initrd "$work/initramfs" \
		-append "console=ttyS0 quiet panic=-1 numa_balancing=disable $options PIN_VM_STAGE=$stage" \
		</dev/null | tee "$work/console"
	grep -q "^guest $stage: 0 failed" "$work/console"
}

[ "$(uname -m)" = x86_64 ] || skip "the guest runs this build, which is not for x86-64"
need qemu-system-x86_64 qemu-system-x86
need busybox busybox-static
need cpio cpio
need numactl numactl

make_root "$@"
# The memory controller serves one cgroup version at a time, so each has its own boot.
for stage in ${PIN_VM_STAGES:-cgroup2 cgroup1 segments gigantic spaces rdma}; do
	if [ "$stage" = rdma ]; then
		prepare_rdma
	else
		kernel=${PIN_VM_KERNEL:-$cache/vmlinuz}
		find_kernel PIN_VM_KERNEL linux-image-cloud-amd64
	fi
	boot || result=FAIL
done
echo "$result: check-vm"
[ "$result" = PASS ]
