/* Alerts: RFC 5246, 7.2. */
#pragma once

enum { ALERT_SIZE = 2 };

enum alert_level { ALERT_WARNING = 1, ALERT_FATAL = 2 };

enum alert {
    ALERT_CLOSE_NOTIFY = 0,
    ALERT_BAD_RECORD_MAC = 20,
    ALERT_HANDSHAKE_FAILURE = 40,
    ALERT_ACCESS_DENIED = 49,
    ALERT_INTERNAL_ERROR = 80,
};
