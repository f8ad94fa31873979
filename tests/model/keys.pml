/* Generations of keys, and the handshakes that make them: keyring.c, rekey.c, connector.c and
 * connection_receive.c. Of a handshake, only the last flight of each end is modelled. */

typedef Keyring {
    byte held;     /* a set of generations */
    byte retiring; /* those whose OLD_KEYS_LIFETIME is running */
    byte sending;
    byte place[GENERATIONS]; /* in the order of their arrival, from 1 */
    byte count
}

Keyring ring[2];
int window[2];              /* the numbers that each end has seen */
byte window_end[ADDRESSES]; /* the server's, for each socket */
int delivered[2];           /* for the checks: those that it has acted on */
hidden byte accepted, newest;

byte attempt; /* the generation of the client's latest handshake */
bool pending, retransmitted;
byte begun_at[GENERATIONS]; /* the address of each handshake */

inline keyring_add(side, generation)
{
    add(ring[side].held, generation);
    ring[side].count++;
    ring[side].place[generation] = ring[side].count
}

inline start_keys()
{
    keyring_add(SERVER, 0);
    keyring_add(CLIENT, 0)
}

inline keyring_send_with(side, generation)
{
    check(old_keys_are_not_sent_with_again, generation >= ring[side].sending);
    ring[side].retiring = ring[side].retiring & ~BIT(generation);
    ring[side].sending = generation
}

#define is_older(side, a, b) (ring[side].place[a] < ring[side].place[b])

inline keyring_heard(side)
{
    for (each : 0 .. GENERATIONS - 1) {
        if
        :: has(ring[side].held, each) && is_older(side, each, record.keys) ->
            add(ring[side].retiring, each)
        :: else
        fi
    }
    if
#ifdef WITHOUT_KEY_ORDER
    :: side == SERVER || is_older(side, ring[side].sending, record.keys) ->
#else
    :: is_older(side, ring[side].sending, record.keys) ->
#endif
        keyring_send_with(side, record.keys)
    :: else
    fi
}

/* Sets `accepted` and `newest`. */
inline decrypt(side)
{
    accepted = has(ring[side].held, record.keys);
#ifndef WITHOUT_REPLAY_WINDOW
    accepted = accepted && !has(window[side], record.number);
#endif
    if
    :: accepted ->
        add(window[side], record.number);
        check(no_record_is_accepted_twice, !has(delivered[side], record.number));
        add(delivered[side], record.number);
        if
#ifndef WITHOUT_IGNORING_FINISHED
        :: record.kind == FINISHED
#endif
        :: else -> keyring_heard(side)
        fi;
        newest = side == SERVER && record.keys == ring[side].sending &&
                 record.number >= window_end[record.socket];
        if
        :: newest -> window_end[record.socket] = record.number + 1
        :: else
        fi
    :: else
    fi
}

inline client_start_handshake()
{
    attempt++;
    pending = true;
    retransmitted = false;
    begun_at[attempt] = client_address;
    send(TO_SERVER, FINISHED, client_address, attempt, 0)
}

inline send_last_flight()
{
    send(TO_CLIENT, LAST_FLIGHT, begun_at[record.keys], record.keys, 0)
}

/* The listener knows a handshake by its address, and forgets it once it is done. */
inline server_finish_handshake()
{
    if
    :: record.address == begun_at[record.keys] && ring[SERVER].place[record.keys] == 0 ->
        keyring_add(SERVER, record.keys);
        add(window[SERVER], record.number);
        add(delivered[SERVER], record.number);
#ifdef WITHOUT_WAITING_FOR_USE
        keyring_send_with(SERVER, record.keys);
#endif
        send_last_flight()
    :: else
    fi
}

inline client_finish_handshake()
{
    if
    :: pending && record.keys == attempt ->
        pending = false;
        retransmitted = false;
#ifdef WITHOUT_KEEPING_OLD_KEYS
        ring[CLIENT].retiring = ring[CLIENT].held;
#endif
        keyring_add(CLIENT, attempt);
        keyring_send_with(CLIENT, attempt);
        send(TO_SERVER, DATA, client_address, attempt, 0) /* the request for settings */
    :: else
    fi
}

inline advance_keys()
{
    for (each : 0 .. 1) {
        ring[each].held = ring[each].held & ~ring[each].retiring;
        ring[each].retiring = 0
    }
    /* UNUSED_KEYS_LIFETIME outlasts a handshake, so short of an outage it ends only keys that the
     * client has given up. */
    for (each : 1 .. GENERATIONS - 1) {
        if
#ifdef WITHOUT_KEEPING_UNUSED_KEYS
        :: each != ring[SERVER].sending ->
#else
        :: each != ring[SERVER].sending && each < attempt && ring[CLIENT].place[each] == 0 ->
#endif
            ring[SERVER].held = ring[SERVER].held & ~BIT(each)
        :: else
        fi
    }
    if
    :: pending && !retransmitted ->
        retransmitted = true;
        send(TO_SERVER, FINISHED, client_address, attempt, 0)
#ifndef WITHOUT_HANDSHAKE_TIMEOUT
    :: pending && retransmitted -> client_start_handshake()
#endif
#ifndef WITHOUT_RECOVERY
    /* No heartbeat is answered, so the client stalls: CONNECTOR_RECOVER. */
    :: !pending && !has(ring[SERVER].held, ring[CLIENT].sending) -> client_start_handshake()
#endif
    :: else
    fi
}
