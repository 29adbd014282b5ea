#!/usr/bin/env bash
# servers.sh - Redis, PostgreSQL and an MPI job under the malloc replacement, on loopback.
# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
need redis-server redis-cli redis-benchmark initdb pg_ctl psql pgbench mpicc mpirun python3
need_memlock

# PostgreSQL does not run as root, so root becomes a user who may still read every file.
cp -L "$build"/.libs/libpinalloc{.so.0,-preload.so} "$work"
chmod 777 "$work"
export LD_LIBRARY_PATH=$work
preloaded=(env LD_PRELOAD="$work/libpinalloc-preload.so")
ordinary=(prlimit --memlock=$((8 << 20)))
((EUID != 0)) || ordinary+=(setpriv --reuid 65534 --regid 65534 --clear-groups
	--securebits +no_setuid_fixup --inh-caps +dac_read_search --ambient-caps +dac_read_search)

stop_servers()
{
	[[ ! -e $work/redis.pid ]] || kill "$(<"$work/redis.pid")"
	[[ ! -e $work/data/postmaster.pid ]] || kill -QUIT "$(head -n 1 "$work/data/postmaster.pid")"
	rm -rf "$work"
}
trap stop_servers EXIT

free_port()
{
	python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

eventually()
{
	for _ in {1..300}; do
		! "$@" >/dev/null 2>&1 || return 0
		sleep 0.1
	done
	fail "waited in vain for $*"
}

# has_locked PID KIB
has_locked()
{
	(($(awk '/^VmLck:/ { print $2 }' "/proc/$1/status") >= $2)) || fail "process $1 has not locked $2 KiB"
}

redis()
{
	redis-cli -h 127.0.0.1 -p "$port" "$@"
}

redis_says()
{
	[[ $(redis "${@:2}") == *"$1"* ]]
}

start_redis()
{
	"$@" redis-server --bind 127.0.0.1 --port "$port" --dir "$work" --save '' --daemonize yes \
		--pidfile "$work/redis.pid" --logfile "$work/redis.log" --enable-debug-command local
	eventually redis_says PONG ping
}

stop_redis()
{
	redis shutdown nosave
	eventually test ! -e redis.pid
}

echo "== Redis saves in the background while it is written to"
port=$(free_port)
start_redis "${preloaded[@]}"
redis debug populate 100000 key 300
digest=$(redis debug digest)
has_locked "$(<redis.pid)" 4
redis bgsave
redis-benchmark -h 127.0.0.1 -p "$port" -q -n 20000 -r 100000 -d 500 -t set,lpush
eventually redis_says rdb_bgsave_in_progress:0 info persistence
redis_says rdb_last_bgsave_status:ok info persistence || fail "the save failed: $(<redis.log)"
stop_redis
chmod 666 redis.log
start_redis "${ordinary[@]}" "${preloaded[@]}"
[[ $(redis debug digest) == "$digest" ]] || fail "the saved data differs"
stop_redis

echo "== PostgreSQL keeps its books"
port=$(free_port)
client=(-h 127.0.0.1 -p "$port" -U tester)
run "${ordinary[@]}" "${preloaded[@]}" initdb -D data -U tester -A trust --no-sync
run "${ordinary[@]}" "${preloaded[@]}" pg_ctl -D data -l data/log -w start \
	-o "-h 127.0.0.1 -p $port -k '' -c fsync=off -c work_mem=64MB"
has_locked "$(head -n 1 data/postmaster.pid)" 4
run pgbench "${client[@]}" -q -i -s 2 postgres
run pgbench "${client[@]}" -c 4 -t 300 postgres
run psql "${client[@]}" -At postgres -c "select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts),
	(select count(distinct md5(aid::text)) from pgbench_accounts) from pgbench_history"
expect '1200|t|200000'
run "${ordinary[@]}" pg_ctl -D data -w stop

echo "== four ranks agree, and each says who it is"
OMPI_CC=${cc[0]} run mpicc -O1 -o ranks "$source/testsuite/preload/programs/ranks.c"
run "$pinalloc" run --stats --trace 'rank-%r' -- mpirun --allow-run-as-root --oversubscribe -n 4 \
	--host localhost:4 --mca pml ob1 --mca btl self,sm ./ranks
expect "4 ranks, 0 wrong" "rank "{0,1,2,3}": summary of ranks"
ls rank-{0,1,2,3}.*
