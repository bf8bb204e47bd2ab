# The go command runs each of its tools through this. Only three kinds of call are worth starting
# Python for. The arguments are that Python, two for its module, and the tool's own command.
python=$1 stamp=$2 paths=$3
shift 3
case "${1##*/} $*" in
"cover "* | "link "* | "compile "*" -shmprof=$stamp "*)
    exec "$python" -P -m shmprof.toolchain.go "$stamp" "$paths" "$@"
    ;;
esac
exec "$@"
