/* A client that renews its keys and moves, a server, a faulty network and a copier, for spin.
 *
 *              +--- address 0 ---+
 *     client --+--- address 1 ---+--- server
 *        ^                       |
 *        +------- copier --------+    races copies of the client's records, and relays challenges
 *
 * A step is one event, which an end handles in full, as the code does. The timers fire together,
 * in a tick, when nothing is in flight; an earlier tick is a fault. So every run is fair: in an
 * endless one, each record leaves the network and each timer fires again and again.
 *
 * -DWITHOUT_NAME takes a protection out, and -DONLY=name leaves one assertion. model_test.sh pairs
 * them. To see a run that fails:
 *
 *     spin -DWITHOUT_COOKIES -search -a -DNOREDUCE tunnel.pml
 *     spin -DWITHOUT_COOKIES -t -s -r tunnel.pml */

/* ---- Bounds ---- */

#ifndef RENEWALS
#define RENEWALS 1 /* not counting the handshakes that a fault or a move makes necessary */
#endif
#ifndef MOVES
#define MOVES 1
#endif
#ifndef FAULTS
#define FAULTS 1
#endif
#ifndef COPIES
#define COPIES 2 /* records that the copier sends */
#endif

/* With -DENDLESS_RELAYS, only races count as copies, and each may cost the client a socket.
 * Otherwise the copier stops by itself, and a new socket is one of the MOVES. */
#ifdef ENDLESS_RELAYS
#define REFRESHES  COPIES
#define RELAY_COST 0
#else
#define REFRESHES  0
#define RELAY_COST 1
#endif

#define COPIER      (1 + MOVES + REFRESHES)
#define ADDRESSES   (COPIER + 1)
#define NOBODY      ADDRESSES
#define GENERATIONS (1 + RENEWALS + MOVES + REFRESHES + FAULTS)

#if GENERATIONS > 8
#error "a set of generations is one byte"
#endif

byte renewals, moves, faults, copies; /* so far */

#define may_fail  (faults < FAULTS)
#define may_copy  (copies < COPIES)
#define may_relay (copies + RELAY_COST <= COPIES)

/* ---- Checks ---- */

/* Variables, so that a failed assertion prints its name. The last is left to the never claim. */
hidden byte data_goes_only_where_a_challenge_was_answered = true;
hidden byte copier_does_not_keep_the_path = true;
hidden byte old_choice_of_path_does_not_return = true;
hidden byte peer_has_the_keys_in_use = true;
hidden byte old_keys_are_not_sent_with_again = true;
hidden byte no_record_is_accepted_twice = true;
hidden byte both_ends_settle = true;

#ifdef ONLY
#define check(name, condition) name = (condition); assert(ONLY)
#else
#define check(name, condition) name = (condition); assert(name)
#endif

#define BIT(n)      (1 << (n))
#define has(set, n) (((set) & BIT(n)) != 0)
#define add(set, n) set = set | BIT(n)

#include "network.pml"
#include "keys.pml"
#include "paths.pml"

/* ---- The client: client_receive.c, client_paths.c ---- */

/* For the checks alone. While the server has no working address of the client's, it cannot tell a
 * copier who relays its challenges from a NAT. */
bool server_lost_the_client;
bool had_outage;

inline client_send_traffic()
{
    send(TO_SERVER, HEARTBEAT, client_address, ring[CLIENT].sending, 0);
    send(TO_SERVER, DATA, client_address, ring[CLIENT].sending, 0)
}

inline client_receive()
{
    if
    :: !has(reachable, record.address)
    :: else ->
        if
        :: record.kind == LAST_FLIGHT -> client_finish_handshake()
        :: else ->
            decrypt(CLIENT);
            if
            :: accepted && record.kind == CHALLENGE ->
                add(answered, record.argument);
                send(TO_SERVER, (record.address == client_address -> RESPONSE : DROP),
                     record.address, ring[CLIENT].sending, record.number)
            :: else
            fi
        fi
    fi
}

/* A NAT's rebinding keeps the socket, and the client does not notice it. */
inline move(new_socket, old_address_works)
{
    server_lost_the_client = true;
    reachable = (old_address_works -> reachable : reachable & ~BIT(client_address));
    socket_at[client_address + 1] = socket_at[client_address] + new_socket;
    client_address++;
    add(reachable, client_address);
    if
    :: new_socket ->
        client_send_traffic();
        if
        :: pending -> client_start_handshake()
        :: else
        fi
    :: else
    fi
}

/* ---- The server: peer_receive.c ---- */

inline server_receive()
{
    if
    :: record.kind == FINISHED && !has(ring[SERVER].held, record.keys) -> server_finish_handshake()
    :: else ->
        decrypt(SERVER);
        if
        :: accepted && record.kind == FINISHED -> send_last_flight()
        :: accepted && (record.kind == RESPONSE || record.kind == DROP) -> handle_answer()
        :: accepted && (record.kind == HEARTBEAT || record.kind == DATA) -> track_source()
        :: else
        fi
    fi;
    send_challenges()
}

/* ---- Time ---- */

inline tick()
{
    if
#if defined ENDLESS_RELAYS && !defined WITHOUT_NEW_SOCKET
    /* Handshakes succeed but nothing else arrives: refresh_if_stuck() in client.c. */
    :: active_address == COPIER && known[client_address].ignored -> move(true, false)
#endif
    :: else
    fi;
    advance_validation();
    advance_keys();
    send(TO_CLIENT, DATA, active_address, ring[SERVER].sending, 0);
    client_send_traffic()
}

/* Nothing passes for longer than UNUSED_KEYS_LIFETIME. */
inline outage()
{
    do
    :: nempty(link[TO_SERVER]) -> take(TO_SERVER)
    :: nempty(link[TO_CLIENT]) -> take(TO_CLIENT)
    :: empty(link[TO_SERVER]) && empty(link[TO_CLIENT]) -> break
    od;
    for (each : 0 .. ADDRESSES - 1) {
        known[each].sent = challenges_max(each)
    }
    ring[SERVER].held = BIT(ring[SERVER].sending);
    ring[SERVER].retiring = 0;
    retransmitted = pending;
    had_outage = true;
    server_lost_the_client = true
}

/* ---- What must hold ---- */

#define on_real_address \
    (active_address == client_address && chosen_path == socket_at[client_address])
#define on_newest_keys \
    (!pending && ring[CLIENT].sending == attempt && ring[SERVER].sending == attempt)

inline check_state()
{
    check(data_goes_only_where_a_challenge_was_answered, has(answered, active_address));
    check(peer_has_the_keys_in_use, has(ring[CLIENT].held, ring[SERVER].sending));
    check(peer_has_the_keys_in_use, has(ring[SERVER].held, ring[CLIENT].sending) || had_outage);
    if
    :: quiet && !validating ->
        /* Three faults can take all three challenges to the old address. */
        check(copier_does_not_keep_the_path,
              active_address != COPIER || server_lost_the_client || faults >= 3);
        if
        :: on_real_address && bound_to(chosen_path, active_address) ->
            server_lost_the_client = false
        :: else
        fi
    :: else
    fi
}

/* Accepts the runs that break <>[] settled. It is deterministic, unlike spin's translation of that
 * formula, and so halves the states. */
#define settled (on_real_address && on_newest_keys)
never {
while_settled:
    if
    :: settled -> goto while_settled
    :: else -> goto accept_unsettled
    fi;
accept_unsettled:
    if
    :: settled -> goto while_settled
    :: else -> goto accept_unsettled
    fi
}

/* ---- Events ---- */

mtype:event = {AT_SERVER, AT_CLIENT, TICK};

#define arrival(way) (way == TO_SERVER -> AT_SERVER : AT_CLIENT)

/* What can become of the first record on a link. */
#define FATES(way)                                                                                 \
    :: d_step { len(link[way]) > 0 -> take(way); event = arrival(way) }                            \
    :: d_step { len(link[way]) > 0 && may_fail -> faults++; take(way) } /* lost */                 \
    :: d_step { len(link[way]) > 1 && may_fail -> faults++; take(way); put(way) } /* overtaken */  \
    :: d_step { len(link[way]) > 0 && may_fail -> /* duplicated */                                 \
                faults++; take(way); put(way); event = arrival(way) }

active proctype world()
{
    mtype:event event;
    bool new_socket, old_address_works;

    d_step { start_paths(); start_keys() }
    do
    :: atomic {
        if
        FATES(TO_SERVER)
        FATES(TO_CLIENT)
        :: d_step { quiet -> event = TICK }
        :: d_step { !quiet && may_fail -> faults++; event = TICK }
        :: d_step { may_fail -> faults++; outage() }
        :: d_step { renewals < RENEWALS && !pending -> renewals++; client_start_handshake() }
        :: moves < MOVES ->
            moves++;
            if
            :: skip
            :: new_socket = true
            :: new_socket = true; old_address_works = true
            fi;
            d_step { move(new_socket, old_address_works); new_socket = 0; old_address_works = 0 }
        :: d_step { len(link[TO_SERVER]) > 0 && may_copy -> /* a copy wins the race */
                    copies++; peek(TO_SERVER); record.address = COPIER; event = AT_SERVER }
        :: d_step { link[TO_CLIENT]?[CHALLENGE, eval(COPIER), _, _, _, _] && may_relay ->
                    copies = copies + RELAY_COST;
                    take(TO_CLIENT); record.address = client_address; event = AT_CLIENT }
        fi;
        d_step {
            if
            :: event == AT_SERVER -> server_receive()
            :: event == AT_CLIENT -> client_receive()
            :: event == TICK -> tick()
            :: else
            fi;
            check_state();
            event = 0;
            forget_history()
        }
    }
    od
}
