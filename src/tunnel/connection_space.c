/* Chooses the number space in which a path's records leave. No two of a client's sockets ever get
 * the same one, so a path that has none gets no record. */
#include "dtlsvpn/tunnel/connection.h"

static struct path_space name_of(const struct number_space *space)
{
    return (struct path_space){space->pool->stack->generation, space->index};
}

static struct number_space *find(const struct keyring *keys, struct path_space name)
{
    for (size_t i = keys->count; i-- > 0;)
        if (keys->stacks[i]->generation == name.generation)
            return number_spaces_get(&keys->stacks[i]->spaces, name.index);
    return NULL;
}

void connection_assign_space(struct connection *connection, struct path *path)
{
    struct stack *stack = connection->keys.sending;
    struct number_spaces *pool = &stack->spaces;
    bool current = path->space.generation == stack->generation;
    if (!current && flow_equal(&path->flow, &stack->flow)) {
        path->space = name_of(&pool->first);
    } else if (connection_is_client(connection) &&
               (!current || number_spaces_is_far_behind(pool, path->space.index))) {
        const struct number_space *fresh = number_spaces_issue(pool);
        if (fresh)
            path->space = name_of(fresh);
    }
}

/* Until a path has a space under the newest keys, it goes on under the older ones. */
struct number_space *connection_space_for(struct connection *connection, struct path *path)
{
    if (!connection_has_acks(connection))
        return &connection->keys.sending->spaces.first;
    connection_assign_space(connection, path);
    return find(&connection->keys, path->space);
}

/* Keys that only a repeated Finished has come under are not the client's yet. */
void connection_follow_space(const struct connection *connection, struct path *path,
                             const struct number_space *space)
{
    struct path_space name = name_of(space);
    if (name.generation <= connection->keys.sending->generation &&
        name.generation >= path->space.generation)
        path->space = name;
}

bool connection_path_is_in(const struct path *path, const struct number_space *space)
{
    return path->space.generation == space->pool->stack->generation &&
           path->space.index == space->index;
}

static bool carries_data(const void *context, const struct number_space *space)
{
    const struct connection *connection = context;
    return connection_bonded_path_of(connection, space) ||
           (connection->path && connection_path_is_in(connection->path, space));
}

void connection_trim_spaces(struct connection *connection)
{
    for (size_t i = 0; i < connection->keys.count; i++)
        number_spaces_trim(&connection->keys.stacks[i]->spaces, carries_data, connection);
}
