/* Opens what a server's threads need, in the order of their numbers. */
#include "workers_setup.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/tunnel/steering.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Each worker keeps another processor busy with the kernel's part, and with handshakes. */
enum { PROCESSORS_PER_WORKER = 2, WORKERS_BY_DEFAULT_MAX = 16 };

static size_t default_count(void)
{
    cpu_set_t allowed;
    int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return (size_t)MAX(MIN(processors / PROCESSORS_PER_WORKER, (int)WORKERS_BY_DEFAULT_MAX), 1);
}

bool workers_setup_create_tun(struct workers_setup *setup, const struct config *config,
                              struct tun *tun, struct error *error)
{
    size_t wanted = config->workers ?: default_count();
    setup->steering = wanted > 1 ? steering_new(wanted) : NULL;
    setup->count = setup->steering ? wanted : 1;
    if (setup->count < wanted)
        log_at(config->workers > 0 ? LOG_WARNING : LOG_INFO,
               "%susing one worker and not %zu, since the kernel refuses to steer between them: "
               "%m; that takes CAP_BPF and Linux 5.5",
               config->workers > 0 ? "warning: " : "", wanted);
    return setup->steering
               ? tun_create_with_queues(tun, config->interface, config->tun_offload, error)
               : tun_create(tun, config->interface, config->tun_offload, error);
}

bool workers_setup_send_queues(const struct workers_setup *setup, const struct tun *tun,
                               struct worker_process *worker, struct error *error)
{
    if (!setup->steering)
        return true;
    if (!steering_attach_tun(setup->steering, tun->fd))
        return fail(error, "cannot steer the packets of %s between workers: %m", tun->name);
    worker_process_send(worker, TO_WORKER_CID_SLOTS, &setup->count, sizeof setup->count,
                        steering_slots_fd(setup->steering));
    for (size_t i = 0; i < setup->count; i++) {
        int fd = tun_add_queue(tun);
        if (fd < 0)
            return fail(error, "cannot give %s a queue for each worker: %m", tun->name);
        worker_process_send_fd(worker, TO_WORKER_TUN_QUEUE, 0, fd);
    }
    return true;
}

static bool cannot_share_port(const struct endpoint *local, int fd, struct error *error)
{
    error_set(error, EXIT_FAILURE, "cannot share UDP port %u between workers: %m", local->port);
    close(fd);
    return false;
}

bool workers_setup_send_sockets(const struct workers_setup *setup, int fd,
                                struct worker_process *worker, struct error *error)
{
    struct endpoint local = local_endpoint(fd);
    for (uint32_t thread = 1; thread < steering_thread_count(setup->count); thread++) {
        int other = udp_listen_beside(fd);
        if (other < 0)
            return cannot_share_port(&local, fd, error);
        worker_process_send_fd(worker, TO_WORKER_SOCKET,
                               thread << IPC_SOCKET_THREAD_SHIFT | local.ip.version, other);
    }
    if (setup->steering && !steering_attach_socket(setup->steering, fd))
        return cannot_share_port(&local, fd, error);
    worker_process_send_fd(worker, TO_WORKER_SOCKET, local.ip.version, fd);
    return true;
}

static size_t list_networks(const struct config_client *client, size_t workers,
                            struct steered_network *out)
{
    uint8_t thread = steering_thread_of_address(&client->addresses.items[0].ip, workers);
    size_t count = 0;
    for (size_t i = 1; i < client->addresses.count; i++) {
        const struct ip_address *ip = &client->addresses.items[i].ip;
        if (steering_thread_of_address(ip, workers) != thread)
            out[count++] = (struct steered_network){prefix_of_host(ip), thread};
    }
    for (size_t i = 0; i < client->subnets.count; i++)
        out[count++] = (struct steered_network){prefix_network(&client->subnets.items[i]), thread};
    return count;
}

void workers_setup_steer_clients(const struct workers_setup *setup, const struct config *config)
{
    if (!setup->steering)
        return;
    size_t most = 1, count = 0;
    for (size_t i = 0; i < config->client_count; i++)
        most += config->clients[i].addresses.count - 1 + config->clients[i].subnets.count;
    struct steered_network *networks = malloc(most * sizeof *networks);
    for (size_t i = 0; networks && i < config->client_count; i++)
        count += list_networks(&config->clients[i], setup->count, networks + count);
    if (!networks || !steering_set_networks(setup->steering, networks, count))
        log_line("warning: the workers will have to pass some packets to each other: %m");
}

void workers_setup_clear(struct workers_setup *setup)
{
    steering_free(setup->steering);
    setup->steering = NULL;
}
