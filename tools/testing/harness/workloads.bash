# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Real, healthy uses of RDMA, for Rig.sh. Servers use RDMA_DEV, which is on
# NETDEV at ADDRESS. Clients use PEER_DEV, in PEER_NETNS if there is one.

: "${RDMA_DEV:?} ${NETDEV:?} ${ADDRESS:?} ${PEER_DEV:?}"
: "${GID_INDEX:=1}"
NVMET=/sys/kernel/config/nvmet
peer=(${PEER_NETNS:+nsenter "--net=/run/netns/$PEER_NETNS"})

as_peer() {
	"${peer[@]}" "$@"
}

await() {
	until "$@"; do sleep 0.1; done
}

add_link() {
	[ -d "/sys/module/$1" ] || modprobe "${1/rxe/rdma_rxe}"
	if [ "$PEER_NETNS" ]; then
		ip netns add "$PEER_NETNS"
		ip link add "$NETDEV" type veth peer name "${NETDEV}p" netns "$PEER_NETNS"
		as_peer ip -batch - <<-END
			link set lo up
			link set ${NETDEV}p addrgenmode none
			address add ${ADDRESS%.1}.2/24 dev ${NETDEV}p
			link set ${NETDEV}p up
		END
	else
		ip link add "$NETDEV" type dummy
	fi
	# With no IPv6 address, the IPv4 one has GID index 1.
	ip -batch - <<-END
		link set $NETDEV addrgenmode none
		address add $ADDRESS/24 dev $NETDEV
		link set $NETDEV up
	END
	rdma link add "$RDMA_DEV" type "$1" netdev "$NETDEV"
	[ -z "$PEER_NETNS" ] || as_peer rdma link add "$PEER_DEV" type "$1" netdev "${NETDEV}p"
}

# mlx5_0 and mlx5_1 are the only functions in the PCI domains c0 and c1.
pci_function() {
	echo "00c${1#mlx5_}:00:00.0"
}

remove_device() {
	case $RDMA_DEV in
	mlx5_*) pci_function "$RDMA_DEV" >/sys/bus/pci/drivers/mlx5_core/unbind ;;
	*) rdma link del "$RDMA_DEV" ;;
	esac
}

# Makes sure that both mlx5 devices are there, with their names and their address.
restore_mlx5() {
	local name folder driver=/sys/bus/pci/drivers/mlx5_core
	[ -e /sys/module/mlx5_ib ] || modprobe mlx5_ib
	for name in mlx5_0 mlx5_1; do
		folder=$driver/$(pci_function $name)
		[ -e "$folder" ] || pci_function $name >$driver/bind
		await test -e "$folder/infiniband"
	done
	# The driver gives the names in the order in which it meets the adapters.
	if [ -e "$folder/infiniband/mlx5_0" ]; then
		rdma dev set mlx5_0 name swapped
		rdma dev set mlx5_1 name mlx5_0
		rdma dev set swapped name mlx5_1
	fi
	"$(dirname "${BASH_SOURCE[0]}")/../../vm/guest/mlx5-link-up"
}

# The firmware has a fatal error, and the driver starts the adapter again.
crash_mlx5() {
	dmesg --clear
	echo "${RDMA_DEV#mlx5_}" >/sys/module/fake_connectx/parameters/crash
	await sh -c 'dmesg | grep "health recovery succeeded"'
}

uverbs_node() {
	local file
	file=$(grep -lx "$RDMA_DEV" /sys/class/infiniband_verbs/*/ibdev)
	echo "/dev/infiniband/$(basename "${file%/ibdev}")"
}

# Whether the last background job listens yet. Ends the script if it has died.
listening() {
	kill -0 $! || exit
	[[ $(ss -Hltnp) = *"pid=$!,"* || $(rdma resource show cm_id state LISTEN) = *"pid $! "* ]]
}

pingpong() {
	local program
	for program in ibv_rc_pingpong ibv_ud_pingpong ibv_srq_pingpong; do
		$program -d "$RDMA_DEV" -g "$GID_INDEX" -s 512 -n 50 -r 50 -e &
		await listening
		as_peer $program -d "$PEER_DEV" -g "$GID_INDEX" -s 512 -n 50 -r 50 -e "$ADDRESS"
		wait $!
	done
}

rping_briefly() {
	rping -s -a "$ADDRESS" -C 20 -V &
	await listening
	as_peer rping -c -a "$ADDRESS" -C 20 -V
	wait $!
}

# Both ends poll, and would starve the workers that move their packets. Only iWARP gets --rdma_cm,
# which it needs. With that option the client opens a second connection without waiting for the
# server to listen, and crashes if it is first.
perftest() {
	local program options=(--CPU-freq --size 4096 --iters 50)
	case $RDMA_DEV in
	siw*) options+=(--rdma_cm) ;;
	*) options+=(--gid-index "$GID_INDEX" "$@") ;;
	esac
	for program in ib_write_bw ib_read_bw ib_send_bw; do
		perftest_pair $program "${options[@]}"
	done
}

# Now and then siw leaves a new connection's first message unread in its socket, even with no
# recorder loaded. Both sides then poll for ever, so on siw a pair that stalls is started again.
perftest_pair() {
	local program=$1 limits=(0) limit status
	shift
	[[ $RDMA_DEV != siw* ]] || limits=(20 20 20 20)
	for limit in "${limits[@]}"; do
		nice "$program" -d "$RDMA_DEV" "$@" &
		await listening
		status=0
		as_peer timeout "$limit" nice "$program" -d "$PEER_DEV" "$@" "$ADDRESS" || status=$?
		((status == 124)) || break
		kill $!
		wait $! || true
	done
	((status == 0)) && wait $!
}

fabric_pingpong() {
	local pingpong=(nice fi_pingpong -p verbs -e msg -d "$RDMA_DEV" -I 5 -S 64)
	"${pingpong[@]}" &
	await listening
	"${pingpong[@]}" "$ADDRESS"
	wait $!
}

# UCX's higher layer sets connections up over UD, which times out on Soft-RoCE. This uses the lower.
ucx_briefly() {
	export UCX_IB_GID_INDEX=$GID_INDEX
	ucx_info -d
	nice ucx_perftest -l -t am_lat -x rc_verbs -d "$RDMA_DEV:1" -n 5 -w 1
}

# Returns once data flows. rping gives up, or stalls, if its set-up is slow.
start_traffic() {
	local log port deadline
	log=$(mktemp)
	for port in $(shuf -n 3 -i 10000-19999); do
		rping -s -a "$ADDRESS" -p "$port" &
		traffic=($!)
		await listening
		"${peer[@]}" stdbuf -oL rping -c -a "$ADDRESS" -p "$port" -v >"$log" &
		traffic+=($!)
		deadline=$((SECONDS + 40))
		while kill -0 $! && ((SECONDS < deadline)); do
			if grep -q '^ping data' "$log"; then
				renice 15 "${traffic[@]}" >/dev/null
				return
			fi
			sleep 0.2
		done
		kill_traffic
	done
	return 1
}

kill_traffic() {
	kill -9 "${traffic[@]}" || true
	wait "${traffic[@]}" || true
}

kill_mid_traffic() {
	for _ in 1 2 3; do
		start_traffic
		kill_traffic
	done
}

change_addresses() {
	start_traffic
	ip address add "${ADDRESS}0/24" dev "$NETDEV"
	ip address add 2001:db8::1/64 dev "$NETDEV" nodad
	ip address flush dev "$NETDEV"
	ip address add "$ADDRESS/24" dev "$NETDEV"
	ip link set "$NETDEV" down
	ip link set "$NETDEV" address 02:00:00:00:00:01 up
	kill_traffic
}

remove_device_in_use() {
	start_traffic
	remove_device &
	# A driver that cannot cut its users off waits for them.
	await unlisted
	kill_traffic
	wait
	[ -z "$PEER_NETNS" ] || as_peer rdma link del "$PEER_DEV"
}

unlisted() {
	[[ $(rdma link) != *" $RDMA_DEV/"* ]]
}

remove_netdev_in_use() {
	start_traffic
	ip link del "$NETDEV" &
	await unlisted
	kill_traffic
	wait
	await test ! -e "/sys/class/infiniband/$RDMA_DEV" -a ! -e "/sys/class/infiniband/$PEER_DEV"
}

nvme_serve() {
	modprobe brd rd_nr=1 rd_size=16384
	modprobe --all nvmet_rdma nvme_rdma
	mkdir $NVMET/subsystems/test{,/namespaces/1} $NVMET/ports/1
	echo 1 >$NVMET/subsystems/test/attr_allow_any_host
	echo -n /dev/ram0 >$NVMET/subsystems/test/namespaces/1/device_path
	echo 1 >$NVMET/subsystems/test/namespaces/1/enable
	echo rdma >$NVMET/ports/1/addr_trtype
	echo ipv4 >$NVMET/ports/1/addr_adrfam
	echo "$ADDRESS" >$NVMET/ports/1/addr_traddr
	echo 4420 >$NVMET/ports/1/addr_trsvcid
	ln -s $NVMET/subsystems/test $NVMET/ports/1/subsystems/
}

nvme_unserve() {
	rm $NVMET/ports/1/subsystems/test
	rmdir $NVMET/ports/1 $NVMET/subsystems/test{/namespaces/1,}
}

nvme_disk() {
	compgen -G '/dev/nvme*n1'
}

nvme_connect() {
	nvme connect -t rdma -a "$ADDRESS" -s 4420 -n test --queue-size 16 --keep-alive-tmo 600
	await nvme_disk
}

nvme_disconnect() {
	nvme disconnect -n test
}

nvme_io() {
	head -c 512K /dev/urandom >/tmp/written
	dd if=/tmp/written of="$(nvme_disk)" bs=64K oflag=direct
	dd if="$(nvme_disk)" bs=64K count=8 iflag=direct | cmp - /tmp/written
}

nvme_session() {
	nvme_serve
	nvme_connect
	nvme_io
	echo 1 >"$(compgen -G '/sys/class/nvme/*/reset_controller')"
	nvme_io
	nvme_disconnect
	# Taking down a live port gets a lockdep report from nvmet itself, for
	# nvmet_config_sem against the CM's handler_mutex. So the device goes first.
	remove_device
	nvme_unserve
}

remove_device_under_nvme() {
	nvme_serve
	nvme_connect
	nvme_io
	remove_device
	nvme_unserve
}

nfs_session() {
	modprobe --all nfsd nfsv3 rpcrdma
	mkdir -p /tmp/export /tmp/import /run/rpcbind
	mount -t tmpfs export /tmp/export
	mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
	pidof rpcbind || rpcbind
	exportfs -o rw,fsid=1,insecure,no_root_squash '*:/tmp/export'
	pidof rpc.mountd || rpc.mountd
	rpc.nfsd --no-nfs-version 4 --rdma=20049 2
	as_peer mount -t nfs -o vers=3,proto=rdma,port=20049,mountproto=tcp,nolock \
		"$ADDRESS:/tmp/export" /tmp/import
	head -c 512K /dev/urandom >/tmp/written
	dd if=/tmp/written of=/tmp/import/file bs=64K oflag=direct
	dd if=/tmp/import/file bs=64K iflag=direct | cmp - /tmp/written
	umount /tmp/import
	rpc.nfsd 0
	exportfs -ua
	umount -l /tmp/export
}

# The module stays: unloading it while a connection is up leaves a CM id behind.
rds_session() {
	modprobe rds_rdma
	ip address add "${ADDRESS}0/24" dev "$NETDEV"
	await has_gid "$(printf ':%02x0a$' "$(cut -d. -f3 <<<"$ADDRESS")")"
	rds_ping "$ADDRESS" "${ADDRESS}0"
}

# Runs files of rdma-core's own suite, by default all that are for any device.
# Some crash as they exit, so each has a process of its own.
rdma_core_suite() {
	local name
	if [ ! -e /tmp/tests ]; then
		cp -r /usr/share/doc/rdma-core/tests /tmp
		rm /tmp/tests/test_{mlx5,efa,cuda}*
		gunzip /tmp/tests/*.gz
	fi
	cd /tmp/tests || return
	[ $# -gt 0 ] || set -- test_*.py
	for name; do
		python3 run_tests.py -v --dev "$RDMA_DEV" --gid "$GID_INDEX" "${name%.py}" 2>&1 || true
	done
}

# Runs a command again and again in the background, until the script ends.
# It yields to the foreground, which would otherwise crawl under emulation.
# stop_repeating fails if the command ever did.
repeat() {
	: "${going:=$(mktemp)}"
	trap 'rm -f "$going"' EXIT
	while [ -e "$going" ]; do
		"$@" >/dev/null
		sleep 0.2
	done &
	repeaters+=($!)
	renice 15 $! >/dev/null
}

stop_repeating() {
	local pid
	rm "$going"
	for pid in "${repeaters[@]}"; do
		wait "$pid"
	done
}

# Under each mask, a CPU and a device on the netdev "spare" come and go.
upheaval() {
	local mask
	for mask; do
		echo 0 >/sys/devices/system/cpu/cpu1/online
		rdma link add extra type rxe netdev spare
		echo "$mask" | tee /sys/module/rdma_reftrace/parameters/{debug,stack}_mask
		echo 1 >/sys/devices/system/cpu/cpu1/online
		RDMA_DEV=extra healthy churn qp 3
		rdma link del extra
	done
}

# The files may come and go meanwhile.
read_everything() {
	head -qc 20000 /sys/kernel/debug/rdma_reftrace/{history/,}* 2>/dev/null || true
}

# A reader pins the module for a moment, and so does each call of a hot function that can sleep.
unload_recorder() {
	! rmmod rdma_reftrace 2>/dev/null || return 0
	echo none >/sys/module/rdma_reftrace/parameters/debug_mask
	await rmmod rdma_reftrace 2>/dev/null
}

# The kernel lets a live patch go only once every task has left it.
unload_patch() {
	local folder=/sys/kernel/livepatch/rdma_patch
	[ -e /sys/module/rdma_patch ] || return 0
	echo 0 >/sys/module/rdma_patch/parameters/hold
	await grep -qx live /sys/module/rdma_patch/initstate
	echo 0 >$folder/enabled
	await rmmod rdma_patch 2>/dev/null
}

# kmemleak passes over what is under 5 seconds old, or has changed since its last scan.
leaked_memory() {
	sleep 5
	echo scan >/sys/kernel/debug/kmemleak
	echo scan >/sys/kernel/debug/kmemleak
	cat /sys/kernel/debug/kmemleak
}

CGROUPS=/sys/fs/cgroup

# in_cgroup NAME COMMAND... becomes the command, in a cgroup that is made if need be.
in_cgroup() {
	mountpoint -q $CGROUPS || mount -t cgroup2 none $CGROUPS
	mkdir -p "$CGROUPS/$1"
	echo 0 >"$CGROUPS/$1/cgroup.procs"
	shift
	exec "$@"
}

# cycle_addresses FIRST COUNT gives the netdev so many new addresses, a few at a time.
cycle_addresses() {
	local first verb n
	for ((first = $1; first < $1 + $2; first += 50)); do
		for verb in add del; do
			for ((n = first; n < first + 50; n++)); do
				echo "address $verb 172.16.$((n / 250)).$((n % 250 + 1))/32 dev $NETDEV"
			done | ip -batch -
		done
		# The core's worker has caught up once this address has its entry, and loses it.
		ip address add 172.17.0.1/32 dev "$NETDEV"
		await has_gid ac11:0001
		ip address del 172.17.0.1/32 dev "$NETDEV"
		await lacks_gid ac11:0001
	done
}

has_gid() {
	grep -qs "$1" "/sys/class/infiniband/$RDMA_DEV/ports/1/gids/"{1..3}
}

lacks_gid() {
	! has_gid "$1"
}

# cycle_names PREFIX COUNT renames the device so many times, and then back.
cycle_names() {
	# A batch knows a device by the name that it had at the start.
	{ seq -f "dev set $RDMA_DEV name $1%.0f" "$2" && echo "dev set $RDMA_DEV name $RDMA_DEV"; } |
		rdma --batch -
}

# cycle_devices PREFIX COUNT makes so many devices, and removes them.
cycle_devices() {
	local n
	seq -f "link add $1%.0f group 77 type dummy" "$2" | ip -batch -
	for ((n = 1; n <= $2; n++)); do
		echo "link add $1$n type rxe netdev $1$n"
	done | rdma --batch -
	ip link del group 77
	while compgen -G "/sys/class/infiniband/$1*" >/dev/null; do sleep 0.2; done
}
