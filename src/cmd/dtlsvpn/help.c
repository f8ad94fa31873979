/* What --help says, for the program and for each command. */
#include "help.h"

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/seal/tpm.h"

#define DIR_OPTION                                                                                 \
    "  --dir DIR               the server's folder (default: " CONFIG_DEFAULT_DIRECTORY ")\n"
#define SERVER_SOCKET_OPTION "  --control PATH          the server's socket, if it was given one\n"
#define SEALED_OPTIONS                                                                             \
    "  --passphrase-file FILE  the passphrase, if server.conf is sealed (default: ask)\n"          \
    "  --tcti TCTI             the TPM, if it is sealed to one (default: $TPM2TOOLS_TCTI)\n"

const char help_program[] =
    "Usage: dtlsvpn COMMAND [OPTION]...\n"
    "Sets up and watches a VPN over DTLS. The tunnel itself is run by dtlsvpnd.\n\n"
    "On a server's folder:\n"
    "  init         make the server's keys and settings\n"
    "  add NAME     register a client and write its profile\n"
    "  revoke NAME  remove a client\n"
    "  rotate       give the server new keys or endpoints, and tell the clients\n"
    "  list         show the clients, and when each was last seen\n\n"
    "On a router in front of several servers:\n"
    "  balancer     print the nftables rules that share the clients among them\n\n"
    "On a client:\n"
    "  import FILE  show what a received profile does, and install it for systemd\n"
    "  portal       run a browser outside the tunnel, for a network's login page\n"
    "  bypass       run any program outside the tunnel\n\n"
    "On a client, without root:\n"
    "  run PROFILE      run one program inside a tunnel of its own\n"
    "  forward PROFILE  forward TCP, UDP and SCTP ports, or serve SOCKS, as ssh does\n\n"
    "On a device whose keys are never to leave it:\n"
    "  request      make the keys, and print a request for 'add --request' or a CA\n"
    "  accept FILE  make the profile from the answer\n\n"
    "On a running daemon, at either end; if several run, add a profile's name:\n"
    "  profiles     list those names\n"
    "  status       show peers, layers and paths\n"
    "  metrics      print the same for Prometheus\n"
    "  events       print what happens, as lines of JSON\n"
    "  reload       read the files again\n"
    "  down         stop it, and lift its kill switch\n\n"
    "At either end, with or without a daemon:\n"
    "  doctor       look for problems, and print the remedy for each\n\n"
    "On any file:\n"
    "  seal FILE    encrypt it under a passphrase or this machine's TPM\n"
    "  unseal FILE  decrypt it again\n\n"
    "  -h, --help     this text; after a command, that command's options\n"
    "  -V, --version  the version\n\n"
    "Example, from nothing to a tunnel:\n"
    "  server$ sudo dtlsvpn init --endpoint vpn.example.org\n"
    "  server$ sudo dtlsvpn add laptop --output laptop.conf\n"
    "  server$ sudo dtlsvpnd\n"
    "  laptop$ sudo dtlsvpnd laptop.conf\n\n"
    "See dtlsvpn(8) and dtlsvpn.conf(5).\n";

const char help_init[] =
    "Usage: dtlsvpn init --endpoint HOST[:PORT] [OPTION]...\n"
    "Makes DIR/server.conf, with new keys, and shows its layers. Never overwrites.\n\n"
    "  --endpoint HOST[:PORT]  where clients reach this server (default port: 4433);\n"
    "                          IPv6 is written [2001:db8::1]\n"
    "  --listen PORT           the UDP port to listen on (default: the first endpoint's)\n"
    "  --tcp PORT|off          the TCP port, for networks that block UDP (default: the first\n"
    "                          endpoint's); 443 passes the most firewalls and proxies\n"
    "  --network CIDR          a network for the tunnel's addresses\n"
    "                          (default: 10.77.0.0/16 and a random IPv6 /64)\n"
    "  --route CIDR            a network behind the server, for all clients\n"
    "  --nat                   forward the clients' packets, under this host's address\n"
    "  --dns IP                a name server for the clients to use\n"
    "  --layers K              nest K layers of DTLS, from 1 to 4 (default: 1)\n"
    "  --suites SUITES         their suites: the first K of modern (default) or of multitls,\n"
    "                          or a list A,B,... of OpenSSL's names, outermost first;\n"
    "                          gnutls:B runs that layer on GnuTLS\n"
    "  --ca FILE               know clients by the certificates of this CA, not by their keys\n"
    "  --cert FILE             the server's certificate from that CA, RSA or ECDSA, and its\n"
    "                          chain: PEM, DER, PKCS#7 or PKCS#12\n"
    "  --key FILE              its private key, unless that is in the same file\n"
    "  --passphrase-file FILE  take their passphrase from FILE, not from the terminal\n"
    "  --crl FILE              the CA's revocation list\n" DIR_OPTION
    "--endpoint, --network, --route and --dns may be repeated, and the CA's options\n"
    "for each further layer that uses a CA.\n\n"
    "Examples:\n"
    "  sudo dtlsvpn init --endpoint vpn.example.org\n"
    "  sudo dtlsvpn init --endpoint vpn.example.org --nat --dns 192.0.2.53\n"
    "  sudo dtlsvpn init --endpoint 203.0.113.1:443 --route 192.168.1.0/24\n"
    "  sudo dtlsvpn init --endpoint vpn.example.org --layers 2\n"
    "  sudo dtlsvpn init --endpoint vpn.example.org --layers 4 --suites multitls\n"
    "  sudo dtlsvpn init --endpoint vpn.example.org --ca ca.crt --crl ca.crl \\\n"
    "      --cert vpn.crt --key vpn.key\n";

const char help_add[] =
    "Usage: dtlsvpn add NAME [OPTION]...\n"
    "Registers a client and writes its profile, the one file that it needs.\n\n"
    "  --replace               give an existing client a new key, and shut the old one out;\n"
    "                          its settings stay, but for those given here\n"
    "  --address IP            its tunnel address (default: the next free in each network)\n"
    "  --subnet CIDR           a network behind the client\n"
    "  --route CIDR            a network that it reaches through the tunnel\n"
    "  --full-tunnel           send all its IPv4 and IPv6 through the tunnel\n"
    "  --allow WHAT            what the server lets it reach: routes, internet, any, none, or\n"
    "                          CIDR[:PORT[-PORT]][/tcp|/udp]\n"
    "                          (default: routes, and internet with --full-tunnel)\n"
    "  --rate RATE             the most that it may send, and receive: 20Mbit; or unlimited\n"
    "  --expires DATE          shut it out from then on: 2030-12-31 or 2030-12-31T17:00, in UTC;\n"
    "                          or never\n"
    "  --request FILE          take its keys from 'dtlsvpn request', and write an answer\n"
    "                          for 'dtlsvpn accept' instead of a profile\n"
    "  --cert FILE             with a CA: know it by this certificate's subject, not by NAME\n"
    "  --subject SUBJECT       the same, given as in 'CN=Field Laptop,O=Firm'\n"
    "  --output FILE           the profile, never overwritten; - for standard output\n"
    "                          (default: NAME.conf, or NAME.answer)\n" DIR_OPTION
        SERVER_SOCKET_OPTION SEALED_OPTIONS
    "--address, --subnet, --route and --allow may be repeated.\n\n"
    "Examples:\n"
    "  sudo dtlsvpn add laptop\n"
    "  sudo dtlsvpn add laptop --full-tunnel\n"
    "  sudo dtlsvpn add laptop --replace --output new-laptop.conf\n"
    "  sudo dtlsvpn add contractor --route 192.168.1.0/24 --allow 192.168.1.5:22/tcp \\\n"
    "      --expires 2030-12-31\n"
    "  sudo dtlsvpn add phone --request phone.csr\n"
    "  sudo dtlsvpn add field --cert field.crt\n"
    "  sudo dtlsvpn add branch --address 10.77.1.1 --subnet 192.168.2.0/24\n";

const char help_revoke[] =
    "Usage: dtlsvpn revoke NAME [OPTION]...\n"
    "Removes a client, and says whether the running server has shut it out.\n\n" DIR_OPTION
        SERVER_SOCKET_OPTION SEALED_OPTIONS "\nExample:\n"
    "  sudo dtlsvpn revoke laptop\n";

const char help_list[] =
    "Usage: dtlsvpn list [--json] [--dir DIR]\n"
    "Shows each client: its connection or when it was last seen, what it may reach,\n"
    "and when it or its certificate expires. The server need not run.\n\n"
    "  --json                  print an array of objects\n" DIR_OPTION SERVER_SOCKET_OPTION
        SEALED_OPTIONS "\nExample:\n"
    "  sudo dtlsvpn list --json | jq -r '.[].name'\n";

const char help_rotate[] =
    "Usage: dtlsvpn rotate [OPTION]...\n"
    "Makes the server's next keys, and announces them through the tunnel. Once every client\n"
    "has learned them, --finish switches over. This is no remedy for a stolen key.\n\n"
    "  --cert FILE             the next certificate, for each layer that has one from a CA\n"
    "  --key FILE              its key\n"
    "  --endpoint HOST[:PORT]  announce a move instead; repeat it for each future endpoint\n"
    "  --tcp PORT              announce a new TCP port instead\n"
    "  --finish                switch to what has been announced\n"
    "  --force                 with --finish: leave behind the clients that have yet to learn it\n"
    "  --cancel                withdraw what has been announced\n"
    "  --control PATH          the running server's socket, if it was given one\n" DIR_OPTION
        SEALED_OPTIONS "\nExample:\n"
    "  sudo dtlsvpn rotate\n"
    "  sudo dtlsvpn list\n"
    "  sudo dtlsvpn rotate --finish\n";

#define DEVICE_DIR_OPTION                                                                          \
    "  --dir DIR               where the keys are kept (default: " CONFIG_DEFAULT_DIRECTORY ")\n"

const char help_balancer[] =
    "Usage: dtlsvpn balancer --endpoint ADDRESS:PORT --node N=ADDRESS... [OPTION]...\n"
    "Prints nftables rules for a router in front of a cluster. It changes nothing.\n\n"
    "  --endpoint ADDRESS:PORT where clients call; once for IPv4, and once for IPv6\n"
    "  --node N=ADDRESS        the server with 'node = N'; once for each IP version\n"
    "  --tcp PORT              the TCP port, or off (default: the same number as for UDP)\n\n"
    "Example:\n"
    "  dtlsvpn balancer --endpoint 203.0.113.1:4433 --node 1=10.0.0.11 --node 2=10.0.0.12 |\n"
    "      sudo nft -f -\n";

const char help_request[] =
    "Usage: dtlsvpn request [NAME] [OPTION]...\n"
    "Makes keys that stay on this device, and prints a PKCS#10 request for each.\n"
    "NAME is the client's, by default the host's name.\n\n"
    "  --tpm                   make layer 1's key inside this machine's TPM, to sign there\n"
    "  --tcti TCTI             that TPM (default: $TPM2TOOLS_TCTI, or " TPM_DEFAULT_TCTI ")\n"
    "  --layers K              as on the server\n"
    "  --suites SUITES         as on the server\n" DEVICE_DIR_OPTION "\nExample:\n"
    "  laptop$ sudo dtlsvpn request laptop >laptop.csr\n"
    "  server$ sudo dtlsvpn add laptop --request laptop.csr\n"
    "  laptop$ sudo dtlsvpn accept laptop.answer\n";

const char help_accept[] =
    "Usage: dtlsvpn accept FILE [OPTION]...\n"
    "Makes a profile from the server's answer and the keys of 'dtlsvpn request', or a CA's.\n\n"
    "  --cert FILE             the certificate that a CA has issued, and its chain: PEM, DER,\n"
    "                          PKCS#7 or PKCS#12; may be repeated\n"
    "  --key FILE              its key, unless it is in that file or from 'dtlsvpn request'\n"
    "  --passphrase-file FILE  take their passphrase from FILE, not from the terminal\n"
    "  --output FILE           the profile, never overwritten; - for standard output\n"
    "                          (default: DIR/client.conf)\n" DEVICE_DIR_OPTION "\nExamples:\n"
    "  sudo dtlsvpn accept laptop.answer\n"
    "  sudo dtlsvpn accept laptop.answer --cert laptop.crt\n"
    "  sudo dtlsvpn accept field.conf --cert field.p12\n";

const char help_import[] =
    "Usage: dtlsvpn import FILE [NAME] [OPTION]...\n"
    "Shows what a received profile will do to this host, and installs it as DIR/NAME.conf\n"
    "for the unit dtlsvpnd@NAME. Never overwrites. NAME is by default the file's, and\n"
    "FILE may be - for standard input.\n\n"
    "  --allow-hooks           keep its hooks, which run as root, its control-group and tcti\n"
    "  --dir DIR               where it goes (default: " CONFIG_DEFAULT_DIRECTORY ")\n"
    "  --passphrase-file FILE  the passphrase, if it is sealed (default: ask)\n"
    "  --tcti TCTI             the TPM, if it is sealed to one (default: $TPM2TOOLS_TCTI)\n"
    "\nExample:\n"
    "  sudo dtlsvpn import laptop.conf office\n"
    "  sudo systemctl enable --now dtlsvpnd@office\n";

const char help_profiles[] =
    "Usage: dtlsvpn profiles\n"
    "Prints the name of each profile that runs, one on a line. Needs no privilege.\n\n"
    "Example:\n"
    "  for name in $(dtlsvpn profiles); do sudo dtlsvpn reload \"$name\"; done\n";

const char help_status[] =
    "Usage: dtlsvpn status [PROFILE] [--json] [--watch] [--control PATH]\n"
    "Shows a running daemon's peers, their layers and paths, and what it has dropped.\n"
    "Without a PROFILE, it shows each one that runs.\n\n"
    "  --json                  print one line for each, with one object\n"
    "  --watch                 draw each link's rate, delay and loss, until "
    "Ctrl-C\n" HELP_PROFILE_OPTIONS "\nExamples:\n"
    "  sudo dtlsvpn status work --watch\n"
    "  sudo dtlsvpn status --json | jq -r '.peers[].state'\n";

const char help_doctor[] =
    "Usage: dtlsvpn doctor [PROFILE|FILE] [OPTION]...\n"
    "Checks this end, and prints each problem with its remedy. Exits with 1 if there is one.\n"
    "It changes nothing and prints no secret. By default it checks each profile that runs,\n"
    "or else each in " CONFIG_DEFAULT_DIRECTORY ".\n\n"
    "  --json                  print one line for each, with one object\n"
    "  --control PATH          instead, the socket that the daemon was given\n"
    "  --passphrase-file FILE  the passphrase, if the file is sealed (default: ask)\n"
    "  --tcti TCTI             the TPM, for a sealed file or a key in it\n"
    "\nExamples:\n"
    "  sudo dtlsvpn doctor\n"
    "  sudo dtlsvpn doctor laptop.conf\n";

const char help_metrics[] =
    "Usage: dtlsvpn metrics [PROFILE] [--http] [--control PATH]\n"
    "Prints a running daemon's counters in Prometheus's text format.\n\n"
    "  --http                  answer one HTTP request on standard input and output;\n"
    "                          without a PROFILE, for all daemons\n" HELP_PROFILE_OPTIONS
    "\nExamples:\n"
    "  sudo dtlsvpn metrics | grep peer_up\n"
    "  sudo systemctl enable --now dtlsvpn-metrics.socket    # serves 127.0.0.1:9433\n";

const char help_events[] =
    "Usage: dtlsvpn events [PROFILE] [--control PATH]\n"
    "Prints a line of JSON for each event, until the daemon stops.\n\n" HELP_PROFILE_OPTIONS
    "\nExample:\n"
    "  sudo dtlsvpn events | jq 'select(.event == \"handover\")'\n";

const char help_reload[] =
    "Usage: dtlsvpn reload [PROFILE] [--control PATH]\n"
    "Has the daemon read its files again. Endpoints, keys, interface, listen, cipher,\n"
    "layers, timers, offloads, full-tunnel, kill-switch and accept need a "
    "restart.\n\n" HELP_PROFILE_OPTIONS "\nExample:\n"
    "  sudo dtlsvpn reload\n";
