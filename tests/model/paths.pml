/* The server's path validation: path_validation.c, under the names that it has there. */

#ifndef CHALLENGES_MAX
#define CHALLENGES_MAX 4 /* the code's 7 only adds ticks in which a silent address is waited for */
#endif
#ifdef WITHOUT_REPEATED_CHALLENGES
#define CHALLENGES_TO_OLD_ADDRESS 1
#else
#define CHALLENGES_TO_OLD_ADDRESS 3
#endif

typedef Address {
    byte id; /* of its path; 0 if the server has not heard from it */
    bool bound;
    bool ignored;
    byte claim;      /* its place in the order of claims */
    byte check_path; /* 0 unless a check is running */
    bool was_bound;
    bool due;
    byte sent;
    int cookies;
    int cookies_as_chosen
}

Address known[ADDRESSES];
byte active_address, latest;
byte chosen_path = 1;
byte validating;        /* the addresses with a running check */
byte answered = BIT(0); /* for the checks: those whose challenge has reached the client */
hidden byte holder, claimant, claimed_path;

#define bound_to(path, which)    (known[which].bound && known[which].id == path)
#define is_claiming(which, path) (known[which].check_path == path)
#define challenges_max(which) \
    (known[which].check_path == 0 -> 0 : \
     (known[which].was_bound -> CHALLENGES_TO_OLD_ADDRESS : CHALLENGES_MAX))

inline start_paths()
{
    known[0].id = 1;
    known[0].bound = true;
    for (each : 0 .. ADDRESSES - 1) {
        known[each].claim = each
    }
}

/* Sets `holder`, as path_validation_bound(). */
inline find_holder(path)
{
    holder = 0;
    do
    :: holder < NOBODY && !bound_to(path, holder) -> holder++
    :: else -> break
    od
}

inline follow_choice()
{
    find_holder(chosen_path);
    if
    :: holder != NOBODY &&
       !(known[active_address].bound && is_claiming(active_address, chosen_path)) ->
        active_address = holder
    :: else
    fi
}

inline stop_check(which)
{
    validating = validating & ~BIT(which);
    known[which].check_path = 0;
    known[which].was_bound = false;
    known[which].due = false;
    known[which].sent = 0;
    known[which].cookies = 0;
    known[which].cookies_as_chosen = 0
}

inline start_check(which, path)
{
    if
    :: !is_claiming(which, path) ->
        stop_check(which);
        add(validating, which);
        known[which].check_path = path;
        known[which].was_bound = bound_to(path, which);
        known[which].due = true
    :: else
    fi
}

inline start_validation(which, path)
{
    if
    :: !is_claiming(which, path) && !known[which].ignored ->
        for (other : 0 .. ADDRESSES - 1) {
            known[other].claim = known[other].claim - (known[other].claim > known[which].claim)
        }
        known[which].claim = ADDRESSES - 1;
        start_check(which, path);
        find_holder(path);
        if
#ifndef WITHOUT_CHALLENGING_OLD_ADDRESS
        :: holder != NOBODY -> start_check(holder, path)
#endif
        :: else
        fi
    :: else
    fi
}

inline apply_choice()
{
    if
#ifndef WITHOUT_SWITCH_COUNT
    :: record.socket <= chosen_path
#endif
    :: else ->
        check(old_choice_of_path_does_not_return, record.socket >= chosen_path);
        chosen_path = record.socket
    fi
}

/* With may_change_id(). Sets `claimed_path` if a bound address claims the chosen path. */
inline apply_path_id(which)
{
    find_holder(record.socket);
    if
    :: known[which].id == record.socket
    :: else ->
        if
        :: known[which].bound && record.socket == chosen_path -> claimed_path = chosen_path
        :: known[which].bound && record.socket != chosen_path && holder != NOBODY ->
            if
            :: !has(validating, holder) -> start_check(holder, record.socket)
            :: else
            fi
        :: !known[which].bound ||
           (record.socket != chosen_path && holder == NOBODY && which != active_address) ->
            stop_check(which);
            known[which].bound = false;
            known[which].ignored = false;
            known[which].id = record.socket
        :: else
        fi
    fi
}

inline claim_path(which)
{
    claimed_path = 0;
    if
    :: known[which].id == 0 ->
        known[which].id = (record.kind == HEARTBEAT -> record.socket : chosen_path)
    :: else
    fi;
    if
    :: record.kind == HEARTBEAT -> apply_choice(); apply_path_id(which)
    :: else
    fi;
    latest = (record.kind != HEARTBEAT || record.socket == chosen_path -> which : latest);
    claimed_path = (known[which].bound -> claimed_path : known[which].id);
    if
    :: claimed_path != 0 ->
#ifdef WITHOUT_CHALLENGES
        bind_path(which, claimed_path, false)
#else
        start_validation(which, claimed_path)
#endif
    :: else
    fi;
    follow_choice()
}

inline track_source()
{
    if
    :: record.kind == HEARTBEAT || (newest && record.address != active_address) ->
        claim_path(record.address)
    :: record.kind != HEARTBEAT && newest && record.address == active_address ->
        latest = active_address
    :: else
    fi
}

inline retry_claims()
{
    for (claimant : 0 .. ADDRESSES - 1) {
        if
        :: known[claimant].id == chosen_path && !known[claimant].bound &&
           !has(validating, claimant) && (known[claimant].ignored || claimant == latest) ->
            known[claimant].ignored = false;
            start_validation(claimant, chosen_path)
        :: else
        fi
    }
}

inline bind_path(which, path, rejects_others)
{
    for (other : 0 .. ADDRESSES - 1) {
        if
        :: other != which && rejects_others &&
           (bound_to(path, other) || is_claiming(other, path)) ->
            stop_check(other);
            known[other].ignored = true
        :: else
        fi;
        known[other].bound = known[other].bound && known[other].id != path
    }
    known[which].id = path;
    known[which].bound = true
}

hidden byte checked, checked_path, regains, not_preferred;

/* path_validation_answer() and finish_check(). */
inline handle_answer()
{
#ifdef WITHOUT_COOKIES
    checked = (has(validating, record.address) -> record.address : NOBODY);
#else
    checked = 0;
    do
    :: checked < NOBODY && !has(known[checked].cookies, record.argument) -> checked++
    :: else -> break
    od;
#endif
    if
    :: checked != NOBODY ->
        checked_path = known[checked].check_path;
        regains = known[checked].was_bound;
        not_preferred =
            record.kind == DROP && has(known[checked].cookies_as_chosen, record.argument);
        stop_check(checked);
        find_holder(checked_path);
        if
        :: !not_preferred &&
           (regains || holder == NOBODY || known[holder].claim < known[checked].claim) ->
            bind_path(checked, checked_path, regains)
        :: not_preferred && checked == active_address -> retry_claims()
        :: else
        fi;
        follow_choice()
    :: else
    fi
}

hidden int cookie; /* as a set of one, or of none if no answer can come */

/* path_validation_next_challenge(), until it gives NULL. */
inline send_challenges()
{
    for (each : 0 .. ADDRESSES - 1) {
        if
        :: known[each].due && known[each].sent == challenges_max(each) ->
            stop_check(each);
            follow_choice();
            known[each].bound = known[each].bound && each == active_address
        :: known[each].due && known[each].sent < challenges_max(each) ->
            known[each].due = false;
            known[each].sent++;
            cookie = is_heard(each, CHALLENGE) << next_number[TO_CLIENT];
            known[each].cookies = known[each].cookies | cookie;
            if
            :: is_claiming(each, chosen_path) ->
                known[each].cookies_as_chosen = known[each].cookies_as_chosen | cookie
            :: else
            fi;
            send(TO_CLIENT, CHALLENGE, each, ring[SERVER].sending, each)
        :: else
        fi
    }
}

/* peer_advance_validation(). A rejected claim is ignored until the next tick. */
inline advance_validation()
{
    if
    :: !has(reachable, active_address) || has(validating, active_address) -> retry_claims()
    :: else
    fi;
    for (each : 0 .. ADDRESSES - 1) {
        known[each].due = has(validating, each);
        known[each].ignored = false
    }
    send_challenges()
}
