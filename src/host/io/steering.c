/* Assembles the two programs, and keeps their maps. */
#include "dtlsvpn/host/io/steering.h"

#include "dtlsvpn/tunnel/steering.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/if_tun.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct steering {
    int slots;    /* one array of bytes */
    int networks; /* a longest-prefix trie from struct network_key to a thread */
    int for_sockets;
    int for_tun;
    struct steered_network *entries; /* in that trie, sorted */
    size_t entry_count;
};

struct network_key {
    uint32_t bits; /* of the other two */
    uint32_t version;
    uint8_t address[16];
};

static int bpf(int command, union bpf_attr attributes)
{
    return (int)syscall(SYS_bpf, command, &attributes, sizeof attributes);
}

/* The programs */

enum { R0, R1, R2, R3, R4, R6 = 6, R7, R8, FRAME = 10 };

/* clang-format off */
#define SET(to, from)              {BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0}
#define COMPUTE(operation, to, by) {BPF_ALU64 | (operation) | BPF_K, to, 0, 0, by}
#define ADD(to, from)              {BPF_ALU64 | BPF_ADD | BPF_X, to, from, 0, 0}
#define LOAD(size, to, from)       {BPF_LDX | BPF_MEM | (size), to, from, 0, 0}
#define STORE(size, at, from)      {BPF_STX | BPF_MEM | (size), FRAME, from, at, 0}
#define PUT(size, at, number)      {BPF_ST | BPF_MEM | (size), FRAME, 0, at, number}
#define MAP(to, kind, fd)          {BPF_LD | BPF_IMM | BPF_DW, to, kind, 0, fd}, {0, 0, 0, 0, 0}
#define SKIP_IF(test, of, number, instructions) \
                                   {BPF_JMP | (test) | BPF_K, of, 0, instructions, number}
#define CALL(helper)               {BPF_JMP | BPF_CALL, 0, 0, 0, helper}
#define RETURN                     {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}
/* From the packet in R6 to R0. Beyond its end, the program returns 0. */
#define READ(size, at)             {BPF_LD | BPF_ABS | (size), 0, 0, 0, at}
/* clang-format on */

static int load_program(const struct bpf_insn *instructions, size_t count)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attributes.insn_cnt = (uint32_t)count;
    attributes.insns = (uintptr_t)instructions;
    attributes.license = (uintptr_t) "";
    return bpf(BPF_PROG_LOAD, attributes);
}

/* steering_thread_of_cid() for a datagram's first record, or 0 without a CID. */
static int load_for_sockets(int slots)
{
    /* NOLINTBEGIN(misc-redundant-expression): some of an opcode's fields are 0 */
    const struct bpf_insn program[] = {
        SET(R6, R1),
        READ(BPF_B, 0),
        SKIP_IF(BPF_JEQ, R0, CONTENT_CID, 2),
        COMPUTE(BPF_MOV, R0, 0),
        RETURN,

        READ(BPF_B, RECORD_CID_AT + 1),
        SKIP_IF(BPF_JSET, R0, CID_HAS_SLOT, 1),
        RETURN,

        READ(BPF_W, RECORD_CID_AT),
        COMPUTE(BPF_AND, R0, CID_SLOT_COUNT - 1),
        MAP(R1, BPF_PSEUDO_MAP_VALUE, slots),
        ADD(R1, R0),
        LOAD(BPF_B, R0, R1),
        COMPUTE(BPF_AND, R0, CID_SLOT_TAKEN - 1),
        RETURN,
    };
    /* NOLINTEND(misc-redundant-expression) */
    return load_program(program, COUNT_OF(program));
}

/* The thread of a packet's destination: from the trie, or else steering_thread_of_address(). */
static int load_for_tun(int networks, size_t workers)
{
    enum {
        KEY = -(int)sizeof(struct network_key),
        KEY_VERSION = KEY + (int)offsetof(struct network_key, version),
        KEY_ADDRESS = KEY + (int)offsetof(struct network_key, address),
        IPV4_DESTINATION = offsetof(struct ip, ip_dst),
        IPV6_DESTINATION = offsetof(struct ip6_hdr, ip6_dst),
    };
    /* NOLINTBEGIN(misc-redundant-expression) */
    const struct bpf_insn program[] = {
        SET(R6, R1),
        PUT(BPF_W, KEY, 8 * (sizeof(struct network_key) - sizeof(uint32_t))),
        PUT(BPF_DW, KEY_ADDRESS, 0),
        PUT(BPF_DW, KEY_ADDRESS + 8, 0),
        READ(BPF_B, 0),
        COMPUTE(BPF_RSH, R0, 4),
        STORE(BPF_W, KEY_VERSION, R0),

        /* The address's last byte to R0, where it is to R2, and its size to R4. */
        SKIP_IF(BPF_JEQ, R0, 6, 4),
        READ(BPF_B, IPV4_DESTINATION + 3),
        COMPUTE(BPF_MOV, R2, IPV4_DESTINATION),
        COMPUTE(BPF_MOV, R4, 4),
        SKIP_IF(BPF_JA, 0, 0, 3),
        READ(BPF_B, IPV6_DESTINATION + 15),
        COMPUTE(BPF_MOV, R2, IPV6_DESTINATION),
        COMPUTE(BPF_MOV, R4, 16),

        SET(R7, R0),
        SET(R1, R6),
        SET(R3, FRAME),
        COMPUTE(BPF_ADD, R3, KEY_ADDRESS),
        CALL(BPF_FUNC_skb_load_bytes),
        MAP(R1, BPF_PSEUDO_MAP_FD, networks),
        SET(R2, FRAME),
        COMPUTE(BPF_ADD, R2, KEY),
        CALL(BPF_FUNC_map_lookup_elem),
        SKIP_IF(BPF_JEQ, R0, 0, 2),
        LOAD(BPF_B, R0, R0),
        RETURN,

        SET(R0, R7),
        COMPUTE(BPF_MOD, R0, (int32_t)workers),
        COMPUTE(BPF_ADD, R0, 1),
        RETURN,
    };
    /* NOLINTEND(misc-redundant-expression) */
    return load_program(program, COUNT_OF(program));
}

bool steering_attach_socket(const struct steering *steering, int fd)
{
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_EBPF, &steering->for_sockets,
                      sizeof(int)) == 0;
}

bool steering_attach_tun(const struct steering *steering, int fd)
{
    /* The request does not fit the int that musl's ioctl() takes. */
    return syscall(SYS_ioctl, fd, TUNSETSTEERINGEBPF, &steering->for_tun) == 0;
}

/* The maps */

static int make_map(enum bpf_map_type type, size_t key_size, size_t value_size, size_t entries_max,
                    uint32_t flags)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.map_type = type;
    attributes.key_size = (uint32_t)key_size;
    attributes.value_size = (uint32_t)value_size;
    attributes.max_entries = (uint32_t)entries_max;
    attributes.map_flags = flags;
    return bpf(BPF_MAP_CREATE, attributes);
}

static bool change_entry(const struct steering *steering, enum bpf_cmd command,
                         const struct steered_network *entry)
{
    const struct prefix *network = &entry->network;
    struct network_key key = {8 * sizeof key.version + network->length, network->ip.version, {0}};
    memcpy(key.address, network->ip.bytes, ip_size(&network->ip));
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.map_fd = (uint32_t)steering->networks;
    attributes.key = (uintptr_t)&key;
    attributes.value = command == BPF_MAP_UPDATE_ELEM ? (uintptr_t)&entry->thread : 0;
    return bpf((int)command, attributes) == 0;
}

static int compare_networks(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct prefix));
}

static const struct steered_network *find(const struct steered_network *entries, size_t count,
                                          const struct steered_network *entry)
{
    return count > 0 ? bsearch(entry, entries, count, sizeof *entry, compare_networks) : NULL;
}

bool steering_set_networks(struct steering *steering, struct steered_network *networks,
                           size_t count)
{
    qsort(networks, count, sizeof *networks, compare_networks);
    for (size_t i = 0; i < steering->entry_count; i++)
        if (!find(networks, count, &steering->entries[i]))
            change_entry(steering, BPF_MAP_DELETE_ELEM, &steering->entries[i]);
    int cause = 0;
    for (struct steered_network *each = networks; each < networks + count; each++) {
        const struct steered_network *old = find(steering->entries, steering->entry_count, each);
        if ((old && old->thread == each->thread) ||
            change_entry(steering, BPF_MAP_UPDATE_ELEM, each))
            continue;
        cause = errno;
        each->thread = 0; /* which no client has, so it is tried again */
    }
    free(steering->entries);
    steering->entries = networks;
    steering->entry_count = count;
    errno = cause;
    return cause == 0;
}

int steering_slots_fd(const struct steering *steering)
{
    return steering->slots;
}

struct steering *steering_new(size_t workers)
{
    enum { NETWORKS_IN_ALL_MAX = 1 << 20 };
    struct steering *steering = malloc(sizeof *steering);
    if (!steering)
        return NULL;
    *steering = (struct steering){-1, -1, -1, -1, NULL, 0};
    if ((steering->slots = make_map(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), CID_SLOT_COUNT, 1,
                                    BPF_F_MMAPABLE)) >= 0 &&
        (steering->networks = make_map(BPF_MAP_TYPE_LPM_TRIE, sizeof(struct network_key), 1,
                                       NETWORKS_IN_ALL_MAX, BPF_F_NO_PREALLOC)) >= 0 &&
        (steering->for_sockets = load_for_sockets(steering->slots)) >= 0 &&
        (steering->for_tun = load_for_tun(steering->networks, workers)) >= 0)
        return steering;
    int cause = errno;
    steering_free(steering);
    errno = cause;
    return NULL;
}

void steering_free(struct steering *steering)
{
    if (!steering)
        return;
    const int fds[] = {steering->slots, steering->networks, steering->for_sockets,
                       steering->for_tun};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    free(steering->entries);
    free(steering);
}
