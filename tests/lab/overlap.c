/* lab-overlap: finds what two captures of a tunnel have in common. */
#include "support.h"

#include "trace/frame.h"

#include "dtlsvpn/dtls/record.h"
#include "dtlsvpn/tunnel/layer_stack.h"

#include <netinet/if_ether.h>
#include <pcap.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-overlap traffic|all FIRST.pcap SECOND.pcap STRANGER.pcap\n"
    "Compares the UDP datagrams to and from port 4433 in two Ethernet captures, and prints JSON:\n"
    "{seen: [CIDs in each], cids, numbers, flow_labels, runs}. Each list has what both show:\n"
    "Connection IDs; record numbers within 65536 of each other, unless both count from a\n"
    "handshake; IPv6 flow labels; and runs of 8 bytes. A run counts if 6 of its bytes lie in no\n"
    "run of 4 that the stranger's capture has too. With `traffic`, runs are sought only in "
    "records\n"
    "with a Connection ID.\n";

enum { PORT = 4433, RUN = 8, USUAL_RUN = 4, UNUSUAL_BYTES_MIN = 6, SPACES_MAX = 1024 };
enum { NEAR = 65536, HANDSHAKE_RECORDS_MAX = 4, PRINTED_MAX = 8, FLOW_LABEL_MASK = 0xfffff };

/* In any order until set_sort(). */
struct set {
    uint64_t *items;
    size_t count, capacity;
};

struct space {
    uint64_t cid;
    uint64_t lowest, highest;
};

struct survey {
    bool traffic_only;
    const struct set *usual; /* NULL for the stranger's own survey */
    struct set runs, cids, flow_labels;
    struct space spaces[SPACES_MAX];
    size_t space_count;
};

static void set_add(struct set *set, uint64_t item)
{
    if (set->count == set->capacity) {
        set->capacity = 2 * set->capacity + 1024;
        set->items = reallocarray(set->items, set->capacity, sizeof item);
        if (!set->items)
            abort();
    }
    set->items[set->count++] = item;
}

static int compare_items(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void set_sort(struct set *set)
{
    if (set->count > 0)
        qsort(set->items, set->count, sizeof *set->items, compare_items);
}

static bool set_has(const struct set *set, uint64_t item)
{
    return set->count > 0 && bsearch(&item, set->items, set->count, sizeof item, compare_items);
}

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    struct reader reader = reader_of((struct bytes){bytes, size});
    return read_number(&reader, size);
}

static void add_runs(struct survey *survey, struct bytes bytes)
{
    static bool is_usual[UINT16_MAX];
    memset(is_usual, 0, bytes.size);
    for (size_t at = 0; at + USUAL_RUN <= bytes.size; at++) {
        uint64_t run = number_at(bytes.data + at, USUAL_RUN);
        if (!survey->usual)
            set_add(&survey->runs, run);
        else if (set_has(survey->usual, run))
            memset(is_usual + at, true, USUAL_RUN);
    }
    for (size_t at = 0; survey->usual && at + RUN <= bytes.size; at++) {
        size_t unusual = 0;
        for (size_t i = at; i < at + RUN; i++)
            unusual += !is_usual[i];
        if (unusual >= UNUSUAL_BYTES_MIN)
            set_add(&survey->runs, number_at(bytes.data + at, RUN));
    }
}

/* An ECDSA signature begins in one of these ways, and by chance a stranger's may lack one. */
static void add_signature_headers(struct survey *stranger)
{
    static const uint8_t headers[][9] = {{4, 3, 0, 0x46, 0x30, 0x44, 2, 0x20},
                                         {4, 3, 0, 0x47, 0x30, 0x45, 2, 0x20},
                                         {4, 3, 0, 0x47, 0x30, 0x45, 2, 0x21, 0},
                                         {4, 3, 0, 0x48, 0x30, 0x46, 2, 0x21, 0}};
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        add_runs(stranger, (struct bytes){headers[i], sizeof headers[i]});
}

static void add_header(struct survey *survey, const struct record_header *header)
{
    uint64_t cid = number_at(header->cid.data, header->cid.size);
    struct space *space = survey->spaces, *end = space + survey->space_count;
    while (space < end && space->cid != cid)
        space++;
    if (space == end) {
        if (survey->space_count++ == SPACES_MAX)
            abort();
        *space = (struct space){.cid = cid, .lowest = UINT64_MAX};
        set_add(&survey->cids, cid);
    }
    space->lowest = MIN(space->lowest, header->sequence);
    space->highest = MAX(space->highest, header->sequence);
}

static void add_frame(struct survey *survey, struct bytes frame)
{
    struct datagram datagram;
    if (frame_read(DLT_EN10MB, frame, &datagram) != FRAME_DATAGRAM ||
        (datagram.source.port != PORT && datagram.destination.port != PORT))
        return;
    uint64_t label = number_at(frame.data + ETH_HLEN, sizeof(uint32_t)) & FLOW_LABEL_MASK;
    if (datagram.source.ip.version == 6 && label != 0)
        set_add(&survey->flow_labels, label);
    if (!survey->traffic_only)
        add_runs(survey, datagram.captured);

    static uint8_t copy[UINT16_MAX];
    struct span rest = {memcpy(copy, datagram.captured.data, datagram.captured.size),
                        datagram.captured.size};
    size_t cid_size = datagram.destination.port == PORT ? SERVER_CID_SIZE : CLIENT_CID_SIZE;
    for (struct record record; rest.size > 0 && record_read(&rest, cid_size, &record);) {
        if (record.header.cid.size == 0)
            continue;
        add_header(survey, &record.header);
        if (survey->traffic_only)
            add_runs(survey, span_bytes(record.whole));
    }
}

static bool survey_file(struct survey *survey, const char *path, struct error *error)
{
    char problem[PCAP_ERRBUF_SIZE];
    pcap_t *file = pcap_open_offline(path, problem);
    if (!file)
        return fail(error, "%s", problem);
    bool is_ethernet = pcap_datalink(file) == DLT_EN10MB;
    struct pcap_pkthdr *header;
    const uint8_t *data;
    while (is_ethernet && pcap_next_ex(file, &header, &data) == 1)
        add_frame(survey, (struct bytes){data, header->caplen});
    pcap_close(file);
    set_sort(&survey->runs);
    set_sort(&survey->cids);
    set_sort(&survey->flow_labels);
    return is_ethernet || fail(error, "%s is not a capture of Ethernet", path);
}

static void print_common(const char *name, const struct set *first, const struct set *second)
{
    printf(", \"%s\": [", name);
    for (size_t i = 0, printed = 0; i < first->count && printed < PRINTED_MAX; i++)
        if ((i == 0 || first->items[i] != first->items[i - 1]) && set_has(second, first->items[i]))
            printf("%s\"%jx\"", printed++ > 0 ? ", " : "", (uintmax_t)first->items[i]);
    printf("]");
}

static void print_near_numbers(const struct survey *first, const struct survey *second)
{
    struct set near = {0};
    for (const struct space *a = first->spaces; a < first->spaces + first->space_count; a++)
        for (const struct space *b = second->spaces; b < second->spaces + second->space_count; b++)
            if (MAX(a->lowest, b->lowest) > HANDSHAKE_RECORDS_MAX &&
                a->lowest < b->highest + NEAR && b->lowest < a->highest + NEAR)
                set_add(&near, MAX(a->lowest, b->lowest));
    set_sort(&near);
    print_common("numbers", &near, &near);
    free(near.items);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 4, usage);
    static struct survey first, second, stranger;
    first.traffic_only = second.traffic_only = strcmp(argv[1], "traffic") == 0;
    first.usual = second.usual = &stranger.runs;
    add_signature_headers(&stranger);
    struct error error;
    if (!survey_file(&stranger, argv[4], &error) || !survey_file(&first, argv[2], &error) ||
        !survey_file(&second, argv[3], &error))
        return error_report(&error);
    printf("{\"seen\": [%zu, %zu]", first.space_count, second.space_count);
    print_common("cids", &first.cids, &second.cids);
    print_near_numbers(&first, &second);
    print_common("flow_labels", &first.flow_labels, &second.flow_labels);
    print_common("runs", &first.runs, &second.runs);
    printf("}\n");
    return EXIT_SUCCESS;
}
