/* The sockets are set to reset from the start, in case this process is killed. */
#include "socket_pair.h"

#include "dtlsvpn/host/io/socket_options.h"

void socket_pair_start(struct socket_pair *pair, struct ev_loop *loop, const int fds[2],
                       direction_callback *callback)
{
    pair->loop = loop;
    for (size_t i = 0; i < COUNT_OF(pair->directions); i++) {
        struct direction *direction = &pair->directions[i];
        *direction = (struct direction){.pair = pair, .opposite = &pair->directions[1 - i]};
        set_reset_on_close(fds[i], true);
        ev_io_init(&direction->input, callback, fds[i], EV_READ);
        ev_io_init(&direction->room, callback, fds[1 - i], EV_WRITE);
        direction->input.data = direction->room.data = direction;
        direction_await_input(direction);
    }
}

void socket_pair_close(struct socket_pair *pair)
{
    bool ended_well = pair->directions[0].ended && pair->directions[1].ended;
    for (size_t i = 0; i < COUNT_OF(pair->directions); i++)
        direction_stop(&pair->directions[i]);
    for (size_t i = 0; i < COUNT_OF(pair->directions); i++) {
        set_reset_on_close(pair->directions[i].input.fd, !ended_well);
        close(pair->directions[i].input.fd);
    }
}

void direction_await_input(struct direction *direction)
{
    ev_io_stop(direction->pair->loop, &direction->room);
    ev_io_start(direction->pair->loop, &direction->input);
}

void direction_await_room(struct direction *direction)
{
    ev_io_stop(direction->pair->loop, &direction->input);
    ev_io_start(direction->pair->loop, &direction->room);
}

void direction_stop(struct direction *direction)
{
    ev_io_stop(direction->pair->loop, &direction->input);
    ev_io_stop(direction->pair->loop, &direction->room);
}
