# shellcheck shell=bash
# The libraries of the small build, and Check, built against musl from Debian's source packages.

# shellcheck disable=SC2034 # for tools/ports
readonly FOR_MUSL=(musl-tools bison flex gperf libtool)
# Each comes after those that it needs.
readonly MUSL_SOURCES=(openssl libnl3 c-ares jansson libcap-ng libev libseccomp libmnl libnftnl
    nftables check)
readonly MUSL_WORK=$TOP/build/ports/musl-libraries
readonly MUSL_PREFIX=$MUSL_WORK/prefix

# fetch_musl_sources SUITE: with lists of its own, so that this machine's apt stays as it is.
fetch_musl_sources() {
    local name updated=false apt=(apt-get -qq -o APT::Sandbox::User=root -o Dir::Cache="$MUSL_WORK/apt"
        -o Dir::State::Lists="$MUSL_WORK/apt" -o Dir::Etc::SourceList="$MUSL_WORK/sources.list"
        -o Dir::Etc::SourceParts=-)
    mkdir -p "$MUSL_WORK/apt/partial"
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $1 main" \
        >"$MUSL_WORK/sources.list"
    for name in "${MUSL_SOURCES[@]}"; do
        [[ ! -d $MUSL_WORK/$name ]] || continue
        $updated || quietly "${apt[@]}" update
        updated=true
        rm -rf "$MUSL_WORK/new" && mkdir "$MUSL_WORK/new"
        quietly env -C "$MUSL_WORK/new" "${apt[@]}" source --only-source "$name"
        mv "$MUSL_WORK"/new/*/ "$MUSL_WORK/$name"
    done
}

# with_musl COMMAND...
with_musl() {
    CC=musl-gcc C_INCLUDE_PATH=$MUSL_PREFIX/include PKG_CONFIG_LIBDIR=$MUSL_PREFIX/lib/pkgconfig \
        LDFLAGS="-L$MUSL_PREFIX/lib -Wl,-rpath,$MUSL_PREFIX/lib" CFLAGS=-O1 "$@"
}

# build_musl_library NAME: in its source folder.
build_musl_library() {
    local options=(--prefix="$MUSL_PREFIX" --disable-static) goal=install
    case $1 in
    libnl3) options+=(--disable-cli) ;;
    c-ares) options+=(--disable-tests) ;;
    libcap-ng) options+=(--without-python3) && touch NEWS ;;
    nftables) options+=(--with-mini-gmp --with-json --without-cli --disable-man-doc) ;;
    check) options+=(--disable-subunit --disable-build-docs) ;;
    esac
    if [[ $1 == openssl ]]; then
        # As a shared library too, it would be compiled twice.
        quietly ./Configure --prefix="$MUSL_PREFIX" --libdir=lib \
            no-{shared,module,apps,docs,tests,quic,cmp,cms,ct,ts,engine,legacy}
        goal=install_sw
    else
        quietly autoreconf -fi
        quietly ./configure "${options[@]}"
    fi
    quietly make -j "$(nproc)"
    quietly make "$goal"
}

build_musl_libraries() {
    local name
    mkdir -p "$MUSL_PREFIX/include"
    ln -sf /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm,uthash.h,utlist.h} "$MUSL_PREFIX/include"
    for name in "${MUSL_SOURCES[@]}"; do
        [[ ! -e $MUSL_WORK/$name.built ]] || continue
        say "building $name against musl"
        cd "$MUSL_WORK/$name" || return
        with_musl build_musl_library "$name"
        touch "$MUSL_WORK/$name.built"
    done
    ln -sf libcheck.so "$MUSL_PREFIX/lib/libcheck_pic.so" # as Debian's check.pc names it
}
