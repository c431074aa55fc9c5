# shellcheck shell=bash
# Installs what the tests and linters need. Sourced by the scripts, from the repository's root.

venv=$PWD/target/venv
clients=$PWD/target/clients
kafka_sources=(
    tests/clients/kafka/{pom.xml,src/main/java/*/*.java}
    tests/clients/jms/src/main/java/harness/{Pytest,Runner}.java
)
export PYTHONPYCACHEPREFIX=$PWD/target/cache/python

fail() {
    echo "error: $*" >&2
    exit 1
}

apt_install() {
    local as_root=()
    command -v apt-get >/dev/null || return 1
    if ((EUID != 0)); then
        as_root=(sudo --non-interactive)
    fi
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends "$1"
}

# need COMMAND DEBIAN_PACKAGE
need() {
    command -v "$1" >/dev/null || apt_install "$2" ||
        fail "$1 is missing and apt could not install it; install $2 and run this again"
}

# unless_current FUNCTION INPUT...: runs the function if an input changed since it last succeeded.
unless_current() {
    local step=$1 stamp=target/stamps/$1 digest
    shift
    digest=$({ pwd && cat tests/install.sh "$@"; } | cksum)
    if [[ -f $stamp && $(<"$stamp") == "$digest" ]]; then
        return
    fi
    "$step"
    mkdir -p target/stamps
    echo "$digest" >"$stamp"
}

# maven PROJECT ARGUMENT...
maven() {
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" \
        mvn --batch-mode --quiet --file "tests/clients/$1/pom.xml" "${@:2}"
}

need_rust() {
    command -v cargo >/dev/null ||
        fail "cargo is missing; install Rust with rustup and run this again"
    need cc build-essential
}

need_waybill() {
    if [[ -z ${TEST_WAYBILL_BIN:-} ]]; then
        need_rust
        cargo build --release --locked
    fi
}

need_network_tools() {
    need ip iproute2
    need nft nftables
}

need_fuzzer() {
    need c++ build-essential
    cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz@0.13.2
}

need_python() {
    need python3 python3
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "the tests need Python 3.11 or later, and python3 is $(python3 --version)"
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ||
        fail "Python's venv module is missing; install python3-venv and run this again"
    unless_current create_venv tests/requirements.txt
}

create_venv() {
    # Qpid Proton comes as C source.
    need cc build-essential
    python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
        apt_install python3-dev || fail "Python's headers are missing; install python3-dev and run this again"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/requirements.txt
}

# These clients have their tests only in their source packages.
unpack_python_suites() {
    local name suites=$clients/python tools=$clients/python/build-tools
    local pip=("$venv/bin/pip" --quiet --disable-pip-version-check)
    local names=(aio-pika amqp amqpstorm kafka-python kombu paho-mqtt redis slixmpp)
    rm -rf "$suites"
    # pip needs these to read a source package's version, and would install them anew for each.
    "${pip[@]}" install --no-compile --target "$tools" \
        hatchling setuptools setuptools-rust setuptools-scm 'uv_build<0.12' wheel
    PATH=$tools/bin:$PATH PYTHONPATH=$tools "${pip[@]}" download --no-deps --no-build-isolation \
        --no-binary :all: --constraint tests/requirements.txt --dest "$suites" "${names[@]}"
    for name in "${names[@]}"; do
        mkdir "$suites/$name"
        tar -xzf "$suites/${name//-/_}"-*.tar.gz -C "$suites/$name" \
            --strip-components 1 --no-same-owner
    done
    cp tests/clients/aio_pika_adapter.py "$suites/aio-pika/tests/docker_client.py"
    cp tests/clients/paho_adapter.py "$suites/paho-mqtt/tests/conftest.py"
    cp tests/clients/kafka_python_adapter.py "$suites/kafka-python/test/service.py"
    cp tests/clients/slixmpp_adapter.py "$suites/slixmpp/itests/conftest.py"
    # Otherwise it is found before the installed library, which has its compiled part.
    rm -r "$suites/slixmpp/slixmpp"
    # Otherwise Python's own package of that name is found first.
    touch "$suites/kafka-python/test/__init__.py"
}

need_python_suites() {
    need_python
    unless_current unpack_python_suites tests/requirements.txt tests/clients/*_adapter.py
}

need_node() {
    need node nodejs
    need npm npm
    [[ -d tests/clients/node/node_modules ]] || rm -f target/stamps/install_node_modules
    unless_current install_node_modules tests/clients/node/package-lock.json
}

install_node_modules() {
    (cd tests/clients/node && npm ci --no-audit --no-fund --loglevel=error)
}

need_console_tools() {
    need node nodejs
    need npm npm
    [[ -d console/node_modules ]] || rm -f target/stamps/install_console_modules
    unless_current install_console_modules console/package-lock.json
}

install_console_modules() {
    (cd console && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

need_java() {
    need javac default-jdk-headless
    need mvn maven
}

build_java_client() {
    rm -rf "$clients/java"
    maven java compile dependency:copy-dependencies
}

need_jms_clients() {
    local file sources=()
    need_java
    while read -r file; do
        sources+=("$file")
    done < <(find tests/clients/jms -type f | sort)
    unless_current build_jms_clients "${sources[@]}"
}

build_jms_clients() {
    rm -rf "$clients/jms" "$clients/jms-javax"
    maven jms compile dependency:copy-dependencies
    maven jms --activate-profiles javax compile dependency:copy-dependencies
}

need_activemq() {
    need_java
    unless_current build_activemq tests/clients/jms/{pom.xml,src/activemq/java/activemq/*.java}
}

build_activemq() {
    rm -rf "$clients/activemq"
    maven jms --activate-profiles activemq compile dependency:copy-dependencies
}

need_kafka_clients() {
    need_java
    unless_current build_kafka_clients "${kafka_sources[@]}"
}

build_kafka_clients() {
    rm -rf "$clients/kafka"
    maven kafka compile dependency:copy-dependencies
}

need_other_kafkas() {
    need_java
    unless_current build_other_kafkas "${kafka_sources[@]}"
}

build_other_kafkas() {
    rm -rf "$clients/kafka-old" "$clients/kafka-server"
    maven kafka --activate-profiles old compile dependency:copy-dependencies
    maven kafka --activate-profiles server dependency:copy-dependencies
}

need_smack() {
    need_java
    unless_current build_smack tests/clients/smack/{pom.xml,src/main/java/stories/*.java}
}

build_smack() {
    rm -rf "$clients/smack"
    maven smack compile dependency:copy-dependencies
}

need_mqi_crate() {
    need_rust
    unless_current build_mqi_examples
}

# The examples of the crate mqi, as it is published, linked against our library.
build_mqi_examples() {
    local folder=$clients/mqi
    rm -rf "$folder"
    mkdir -p "$folder/src"
    touch "$folder/src/lib.rs"
    printf '%s\n' '[package]' 'name = "fetch"' 'edition = "2024"' \
        '[dependencies]' 'mqi = "=0.4.1"' >"$folder/Cargo.toml"
    cargo vendor --quiet --respect-source-config --manifest-path "$folder/Cargo.toml" \
        "$folder/sources" >/dev/null
    # dlopen2 does not compile without mqai, and a debug assertion of clap's stops `forward`.
    MQ_HOME=$(scripts/build-mqi) CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false \
        cargo build --quiet --locked --examples --features dlopen2,mqai \
        --manifest-path "$folder/sources/mqi/Cargo.toml" --target-dir "$folder/target"
}

# Debian keeps the server's programs off the path.
need_postgresql() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb postgresql
}

need_go() {
    need go golang-go
}

build_go_clients() {
    (
        cd tests/clients/go || exit
        go build -o "$clients/go-tutorials" .
        go test -c -vet=off -tags integration -o "$clients/amqp091-go-suite" \
            github.com/rabbitmq/amqp091-go
        go test -c -vet=off -o "$clients/go-amqp-suite" github.com/Azure/go-amqp
        go test -c -vet=off -o "$clients/paho-go-suite" github.com/eclipse/paho.mqtt.golang
    )
}

install_test_tools() {
    need_rust
    need_python_suites
    need_node
    need_java
    need_go
    need mosquitto_pub mosquitto-clients
    need redis-cli redis-tools
    need kcat kcat
    need curl curl
    need jq jq
    need nc netcat-openbsd
    need go-sendxmpp go-sendxmpp
    need chromium chromium
    need_postgresql
    if [[ $OSTYPE == linux* ]]; then
        need strace strace
        need valgrind valgrind
        need_network_tools
    fi
    unless_current build_java_client tests/clients/java/pom.xml \
        tests/clients/java/src/main/java/tutorials/*.java
    need_jms_clients
    need_kafka_clients
    unless_current build_go_clients tests/clients/go/*
}

install_linters() {
    need_rust
    need_python
    need_node
    need_console_tools
    need_java
    need_go
    need shellcheck shellcheck
    { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 ||
        rustup component add rustfmt clippy ||
        fail "rustfmt or clippy is missing; install both and run this again"
}
