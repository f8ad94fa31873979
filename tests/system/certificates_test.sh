#!/usr/bin/env bash
# Certificates as firms have them, in the files that easy-rsa, certtool and openssl make.
. "$(dirname "$0")/authority.sh"

PATH=$PATH:/usr/share/easy-rsa
readonly PASSPHRASE='sésame ouvre'

# certify CA FILE SUBJECT EXTENSION...: FILE.key and FILE.crt, with any subject.
certify() {
    local each extensions=()
    for each in "${@:4}"; do extensions+=(-addext "$each"); done
    quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -utf8 -subj "$3" \
        -config /dev/null -CA "$1.crt" -CAkey "$1/ca.key" "${extensions[@]}" \
        -keyout "$2.key" -out "$2.crt"
}

# certify_client FILE SUBJECT
certify_client() {
    certify site "$1" "$2" extendedKeyUsage=clientAuth
}

# profile_with FILE: FILE.profile, which is client.conf with FILE.crt and FILE.key.
profile_with() {
    sed -E -e "s/^(.*certificate) = .*/\1 = $1.crt/; s/^(layer.-|)key = .*/\1key = $1.key/" \
        -e /^post-quantum-secret/d client.conf >"$1.profile"
}

# pings OPTION...
pings() {
    on client dtlsvpn-ping -c 1 -W "$PATIENCE" --transport udp "$@" >ping.log 2>&1
}

test_easy_rsa_s_files_make_a_tunnel() {
    needs easyrsa
    direct_network
    export EASYRSA_BATCH=1 EASYRSA_ALGO=ec EASYRSA_CURVE=prime256v1
    echo "$PASSPHRASE" >passphrase
    local locked=(--passin="pass:$PASSPHRASE" --passout="pass:$PASSPHRASE")
    quietly easyrsa init-pki
    quietly easyrsa --req-cn='Firm CA' build-ca nopass
    quietly easyrsa "${locked[@]}" build-server-full "$SERVER_NAME"
    quietly easyrsa "${locked[@]}" build-client-full 'Field Laptop'
    quietly easyrsa "${locked[@]}" export-p12 'Field Laptop'
    quietly easyrsa export-p7 'Field Laptop'
    quietly easyrsa gen-crl

    tunnel_init --ca pki/ca.crt --crl pki/crl.pem --cert "pki/issued/$SERVER_NAME.crt" \
        --key "pki/private/$SERVER_NAME.key" --passphrase-file passphrase
    expect logged setup 'goes into server.conf decrypted'
    quietly dtlsvpn add client --dir server --cert 'pki/issued/Field Laptop.p7b' --output client.answer
    expect logged setup 'certificate for: CN=Field Laptop$'
    accept client --cert 'pki/private/Field Laptop.p12' --passphrase-file <(cat passphrase)
    start_both

    # Its own request, and a key that has stayed on it.
    quietly dtlsvpn init --dir second --endpoint a.example --ca pki/ca.crt \
        --cert server/server.conf
    quietly dtlsvpn add field --dir second --request 'pki/reqs/Field Laptop.req'
    expect grep -qx 'subject = "CN=Field Laptop"' second/clients/field.conf
    accept field --cert 'pki/issued/Field Laptop.crt' --key 'pki/private/Field Laptop.key' \
        --passphrase-file passphrase
    expect pings --profile field.conf "$SERVER"

    quietly easyrsa revoke 'Field Laptop'
    quietly easyrsa gen-crl
    wait_for logged server 'client: disconnected: its certificate has been revoked'
    wait_for logged server 'certificate revoked \(subject "CN=Field Laptop"\)'
}

# by_certtool FILE CA LINE...: FILE.key, FILE.csr and FILE.crt from those lines of a template.
by_certtool() {
    local issuer=(--generate-certificate --load-request "$1.csr" --load-ca-certificate "$2.crt"
        --load-ca-privkey "$2.key")
    [[ $1 != "$2" ]] || issuer=(--generate-self-signed --load-privkey "$1.key")
    printf '%s\n' "${@:3}" 'expiration_days = 100' 'crl_next_update = 30' >"$1.template"
    quietly certtool --generate-privkey --key-type ecdsa --outfile "$1.key"
    quietly certtool --generate-request --load-privkey "$1.key" --template "$1.template" \
        --outfile "$1.csr"
    quietly certtool "${issuer[@]}" --template "$1.template" --outfile "$1.crt"
}

test_certtool_s_files_make_a_tunnel_to_a_wildcard() {
    needs certtool
    direct_network
    by_certtool ca ca 'cn = Firm CA' ca cert_signing_key crl_signing_key
    by_certtool vpn ca 'cn = *.site.test' 'dns_name = *.site.test' tls_www_server signing_key
    by_certtool client ca 'cn = Jürgen Groß' 'unit = R&D' 'organization = Firm, Inc.' \
        tls_www_client signing_key
    quietly certtool --generate-crl --load-ca-certificate ca.crt --load-ca-privkey ca.key \
        --template ca.template --outder --outfile ca.crl
    quietly certtool --p7-generate --load-certificate ca.crt --outfile ca.p7b
    quietly certtool --to-p12 --load-certificate vpn.crt --load-privkey vpn.key --p12-name vpn \
        --password "$PASSPHRASE" --outfile vpn.p12
    echo "$PASSPHRASE" >passphrase

    tunnel_init --ca ca.p7b --crl ca.crl --cert vpn.p12 --passphrase-file passphrase
    answer client
    expect grep -qxF 'subject = "CN=Jürgen Groß,OU=R&D,O=Firm\, Inc."' server/clients/client.conf
    accept client --cert client.crt --key client.key
    expect grep -qxF 'server-name = *.site.test' client.conf
    start_both

    # A profile that names one server is not open to every holder of the site's wildcard.
    sed "s/^server-name = .*/server-name = $SERVER_NAME/" client.conf >exact.conf
    expect not pings --profile exact.conf
    expect logged ping 'hostname mismatch'
    wait_for logged server "refuses this server's certificate; .*'server-name'"
}

test_a_subject_stands_for_one_client_and_for_nobody_else() {
    direct_network
    new_ca site
    certify_server vpn2
    certify_server vpn
    site_init --cert vpn2.crt --key vpn2.key --suites "$AES,$CHACHA"
    certify_client bob /DC=firm/CN=Users/CN=bob
    certify_client bare /CN=client
    certify_client plain /O=Firm/CN=plain
    certify_client odd '/O=Firm #1/CN=Zoë "Z" O'\''Neil, Jr.'
    local name
    tunnel_add client --cert bob.crt --cert bob.crt
    tunnel_add plain
    for name in bob bare plain odd; do profile_with $name; done
    tunnel_start server
    expect pings --profile bob.profile
    expect pings --profile plain.profile
    expect not pings --profile bare.profile
    wait_for logged server 'its name "client" is not registered'

    # Nor does its name count in an inner layer, or another client's certificate.
    for name in bare plain; do
        sed -E "/^layer2-/s/bob/$name/" bob.profile >mixed.profile
        expect not pings --profile mixed.profile
    done
    wait_for logged server 'layer 2: its name "client" is not registered'
    wait_for logged server 'layer 2: its subject "CN=plain,O=Firm" is not registered'

    expect not pings --profile odd.profile
    wait_for logged server 'its subject ".*Zoë.*" is not registered'
    sed -i '/subject = /d' server/clients/client.conf
    sed -En 's/.*its subject (".*Zoë.*") is not.*/subject = \1\nlayer2-subject = \1/p;T;q' server.log \
        >>server/clients/client.conf
    wait_for control server reload
    expect pings --profile odd.profile
    expect not pings --profile bob.profile

    local add=(dtlsvpn add other --dir server)
    expect refuses 2 "client and other have the same 'subject'" "${add[@]}" --cert odd.crt
    expect refuses 2 'has the common name plain' "${add[@]}" --subject CN=plain,O=Other
    expect refuses 2 'purpose.*clientAuth' "${add[@]}" --cert vpn.crt
    cat bob.crt odd.crt >two.crt
    expect refuses 2 "must hold one client's certificate" "${add[@]}" --cert two.crt
    expect test ! -e server/clients/other.conf
}

# checks_with SETTING...: whether server.conf is valid with those.
checks_with() {
    dtlsvpnd --check "${@/#/--set=}" server/server.conf >check.log 2>&1 || { cat check.log && false; }
}

test_every_form_of_a_file_is_read_or_its_fault_is_named() {
    new_ca root
    new_ca site ec root
    certify_server vpn
    cat {root,site,vpn}.crt >first.pem
    cat {root,site}.crl >all.crl
    echo "$PASSPHRASE" >passphrase
    printf '%s\r\n' "$PASSPHRASE" >windows
    echo other >wrong
    local p12=(openssl pkcs12 -export -in vpn.crt -inkey vpn.key -certfile site.crt -name Jürgen)
    "${p12[@]}" -passout pass: -out open.p12
    "${p12[@]}" -passout file:passphrase -out aes.p12
    "${p12[@]}" -passout file:passphrase -legacy -out rc2.pfx
    "${p12[@]}" -passout pass: -legacy -out open.pfx
    openssl pkcs12 -in aes.p12 -passin file:passphrase -passout "pass:$PASSPHRASE" -out bags.pem
    openssl pkcs12 -export -nokeys -in root.crt -passout pass: -out root.p12
    openssl crl2pkcs7 -nocrl -certfile first.pem -out pem.p7b
    openssl crl2pkcs7 -nocrl -certfile first.pem -outform der -out der.p7b
    sed s/PKCS7/CERTIFICATE/ pem.p7b >windows.p7b
    openssl crl2pkcs7 -in root.crl -certfile root.crt -outform der -out root.p7b
    openssl x509 -in root.crt -outform der -out root.cer
    openssl pkey -in vpn.key -outform der -out key.der
    openssl pkcs8 -topk8 -in vpn.key -passout file:passphrase -outform der -out locked.der
    openssl pkcs8 -topk8 -in vpn.key -passout file:passphrase -out locked.pem
    quietly openssl ec -in vpn.key -aes128 -passout file:passphrase -out traditional.pem
    for each in root site; do openssl crl -in $each.crl -outform der; done >all.der

    local each init=(dtlsvpn init --endpoint a.example --ca root.crt --dir)
    expect refuses 2 'local issuer.*each CA from its issuer' "${init[@]}" no --cert vpn.crt --key vpn.key
    expect refuses 2 'aes.p12 is encrypted: .*--passphrase-file' setsid -w "${init[@]}" no --cert aes.p12
    expect refuses 2 'aes.p12:1: the passphrase is wrong' "${init[@]}" no --cert aes.p12 \
        --passphrase-file wrong
    quietly "${init[@]}" server --cert first.pem --key vpn.key
    for each in open.p12 open.pfx; do expect checks_with {certificate,key}=../$each; done
    for each in aes.p12 rc2.pfx bags.pem; do
        expect checks_with {certificate,key}=../$each key-passphrase-file=../windows
    done
    for each in key.der locked.der locked.pem traditional.pem; do
        expect checks_with key=../$each key-passphrase-file=../passphrase
    done
    for each in pem.p7b der.p7b windows.p7b; do
        expect quietly "${init[@]}" "with-$each" --cert $each --key vpn.key
    done
    for each in root.cer root.p12 root.p7b; do expect checks_with ca=../$each crl=../all.der; done
    expect checks_with crl=../root.p7b

    local check=(dtlsvpnd --check server/server.conf --set)
    expect refuses 2 "locked.pem:1: this is encrypted; .*'key-passphrase-file'" \
        "${check[@]}" key=../locked.pem
    expect refuses 2 'traditional.pem:1: the passphrase is wrong' \
        "${check[@]}" key=../traditional.pem --set key-passphrase-file=../wrong
    expect refuses 2 'aes.p12:1: this is encrypted.*-cacerts' "${check[@]}" ca=../aes.p12
    expect refuses 2 "append the root's CRL" "${check[@]}" crl=../site.crl
    OPENSSL_MODULES=/nonexistent expect refuses 2 'RC2 as old Windows exports do.*legacy provider' \
        "${check[@]}" key=../rc2.pfx --set key-passphrase-file=../passphrase
    OPENSSL_MODULES=/nonexistent expect refuses 2 'RC2 as old Windows exports do.*legacy provider' \
        "${check[@]}" key=../open.pfx
    for each in all.der der.p7b open.p12; do
        head -c -1 $each >short
        expect refuses 2 'short:1: this is not one whole file' "${check[@]}" crl=../short
    done
    sed 3d pem.p7b >short
    expect refuses 2 'short:1: the PKCS#7 or PKCS#12 block is damaged' "${check[@]}" ca=../short
}

publish_all() {
    cat {root,site,branch}.crl >all.crl
}

# Each end trusts only the root. The server's certificate is from `site`, and the client's from
# `branch`. The server's key is encrypted, and stays so.
root_only_site() {
    direct_network
    new_ca root
    new_ca site ec root
    new_ca branch ec root
    publish_all
    certify_server vpn
    cat {root,site,vpn}.crt >vpn.pem
    tunnel_init --ca root.crt --crl all.crl --cert vpn.pem --key vpn.key
    (umask 077 && echo "$PASSPHRASE" >server/passphrase)
    openssl pkcs12 -export -in vpn.pem -inkey vpn.key -passout file:server/passphrase -out vpn.p12
    sed -Ei '/^key =/d; s,^certificate = .*,certificate = ../vpn.p12\nkey-passphrase-file = passphrase,' \
        server/server.conf

    request client
    sign branch client client
    cat {branch,client}.crt >client.pem
    answer client
    accept client --cert client.pem
    expect test "$(grep -c 'BEGIN TRUSTED' client.conf)" = 1
}

test_the_server_follows_the_crls_above_a_chain_that_a_client_sends() {
    root_only_site
    new_request guest guest
    sign branch client guest
    cat branch.crt >>guest.crt
    tunnel_add guest --cert guest.crt
    mv guest.conf guest.answer
    accept guest --cert guest.crt --key guest.key
    start_both
    expect not logged server warning
    expect control server reload

    # Only the CA's own signature makes a CRL.
    mkdir forger
    (cd forger && new_ca branch && run_ca branch -revoke ../client.crt && publish_crl branch)
    cat {root,site,forger/branch}.crl >all.crl
    wait_for logged server 'the CA or its CRL has changed'
    wait_for not pings --profile guest.conf
    expect server_sees client up

    revoke_certificate branch client
    publish_all
    wait_for logged server 'client: disconnected: its certificate has been revoked'
    wait_for logged server 'certificate revoked \(name "client"\)'

    spawn probe client dtlsvpn-ping -i 0.2 -W "$PATIENCE" --profile "$LAB_DIR/guest.conf"
    wait_for logged probe 'seq='
    revoke_certificate root branch
    publish_all
    expect_probe_to_end
    expect not pings --profile guest.conf
    expect logged ping 'has been revoked'

    release server
    revoke_certificate site vpn
    publish_all
    finish server 1
    expect logged server "stopping: layer 1: this server's certificate, .* is revoked"
}

hex() {
    od -An -v -tx1 | tr -d '\n'
}

# has_stored CRL: whether the client has it on its disk.
has_stored() {
    [[ $(cat /dev/null "$STATE_DIRECTORY"/*.crl | hex) == *"$(openssl crl -in "$1" -outform der | hex)"* ]]
}

# thief_is_refused [OPTION...]
thief_is_refused() {
    tunnel_start client "$@"
    wait_for problem_is client revoked
    stop client
}

test_a_client_follows_the_crls_above_a_chain_that_the_server_sends() {
    root_only_site
    cp -a server thief
    sed -i '/^crl/d' thief/server.conf
    start_both
    wait_for has_stored site.crl
    stop_both

    # The server moves to another issuing CA, and still passes on the old one's CRL.
    revoke_certificate site vpn
    publish_all
    new_request new "$SERVER_NAME"
    sign branch server new
    cat branch.crt >>new.crt
    tunnel_start server --set certificate=../new.crt --set key=../new.key
    tunnel_start client
    wait_for has_stored site.crl
    stop_both

    start thief server dtlsvpnd --control "$LAB_DIR/thief.sock" thief/server.conf
    thief_is_refused
    rm "$STATE_DIRECTORY"/*.crl
    expect pings --profile client.conf
    thief_is_refused --set crl=all.crl
    revoke_certificate root site
    thief_is_refused --set crl=root.crl
}

# padded_ca CA PARENT: as large as those of a Windows domain, and more.
padded_ca() {
    mkdir "$1"
    certify "$2" "$1" "/CN=$1" basicConstraints=critical,CA:TRUE "nsComment=$(printf %02500d 0)"
    mv "$1.key" "$1/ca.key"
}

test_long_chains_pass_up_to_a_limit_that_is_named() {
    direct_network
    new_ca ca0
    local i
    for i in {1..6}; do padded_ca "ca$i" "ca$((i - 1))"; done
    certify ca3 vpn /CN=vpn extendedKeyUsage=serverAuth "subjectAltName=IP:$SERVER"
    certify ca3 client /CN=client extendedKeyUsage=clientAuth
    certify ca6 deep /CN=vpn extendedKeyUsage=serverAuth,clientAuth "subjectAltName=IP:$SERVER"
    cat ca{1..6}.crt | tee chain.pem | tee -a vpn.crt >>client.crt
    tunnel_init --ca ca0.crt --cert vpn.crt --key vpn.key
    dtlsvpn add client --dir server --output client.answer 2>>setup.log
    accept client --cert client.crt --key client.key
    start_both

    cat deep.crt chain.pem >deep.pem
    expect refuses 2 'its chain and its key are too large' \
        dtlsvpn accept client.answer --cert deep.pem --key deep.key --output no.conf
    spawn other server openssl s_server -dtls1_2 -quiet -accept 5000 -mtu 1200 -cert deep.crt \
        -key deep.key -cert_chain chain.pem
    openssl crl2pkcs7 -nocrl -certfile ca0.crt -outform der -out ca.p7b
    wait_for prints 5000 on server ss -Huln
    expect not pings --ca ca.p7b "$SERVER:5000"
    expect logged ping 'its chain take more than 16 KiB'
}

run_tests "$@"
