/* The functions of GnuTLS and libgcrypt. Linking those would cost every process over a megabyte, so
 * they are loaded only for a layer that needs them, and are called as gnu.NAME and gcry.NAME. */
#pragma once

#include <gcrypt.h>
#include <gnutls/abstract.h>
#include <gnutls/crypto.h>
#include <gnutls/dtls.h>
#include <gnutls/x509.h>

/* clang-format off */
#define GNU_FUNCTIONS(EACH) \
    EACH(alert_get) EACH(alert_get_name) EACH(alert_send) EACH(alert_send_appropriate) \
    EACH(buffer_append_data) EACH(certificate_allocate_credentials) \
    EACH(certificate_free_credentials) EACH(certificate_get_peers) \
    EACH(certificate_server_set_request) EACH(certificate_set_retrieve_function2) \
    EACH(certificate_set_verify_function) EACH(cipher_get_name) EACH(cipher_suite_info) \
    EACH(credentials_set) EACH(deinit) EACH(dtls_prestate_set) EACH(dtls_set_mtu) \
    EACH(dtls_set_timeouts) EACH(error_is_fatal) EACH(global_init) EACH(group_get) \
    EACH(group_get_name) EACH(handshake) EACH(handshake_set_hook_function) EACH(hash) \
    EACH(hash_deinit) EACH(hash_init) EACH(heartbeat_enable) EACH(hkdf_expand) EACH(hkdf_extract) \
    EACH(hmac) EACH(hmac_deinit) EACH(hmac_get_len) EACH(hmac_init) EACH(hmac_output) EACH(init) \
    EACH(kx_get_name) EACH(mac_get_id) EACH(mac_get_name) EACH(memcmp) EACH(pcert_deinit) \
    EACH(pcert_list_import_x509_raw) EACH(priority_deinit) EACH(priority_init) EACH(priority_set) \
    EACH(privkey_deinit) EACH(privkey_get_pk_algorithm) EACH(privkey_import_x509_raw) \
    EACH(privkey_init) EACH(privkey_sign_data2) EACH(psk_allocate_client_credentials) \
    EACH(psk_allocate_server_credentials) EACH(psk_client_get_hint) \
    EACH(psk_free_client_credentials) EACH(psk_free_server_credentials) \
    EACH(psk_set_client_credentials_function) EACH(psk_set_server_credentials_function) \
    EACH(psk_set_server_credentials_hint) EACH(pubkey_deinit) EACH(pubkey_export) \
    EACH(pubkey_get_pk_algorithm) EACH(pubkey_import_x509) EACH(pubkey_init) \
    EACH(pubkey_verify_data2) EACH(record_get_max_size) EACH(rnd) EACH(session_etm_status) \
    EACH(session_ext_master_secret_status) EACH(session_ext_register) \
    EACH(session_get_master_secret) EACH(session_get_ptr) EACH(session_get_random) \
    EACH(session_set_ptr) EACH(strerror) EACH(transport_set_ptr) \
    EACH(transport_set_pull_function) EACH(transport_set_pull_timeout_function) \
    EACH(transport_set_push_function) EACH(x509_crl_check_issuer) EACH(x509_crl_deinit) \
    EACH(x509_crl_get_next_update) EACH(x509_crl_import) EACH(x509_crl_init) \
    EACH(x509_crl_verify) EACH(x509_crt_check_issuer) EACH(x509_crt_check_revocation) \
    EACH(x509_crt_deinit) EACH(x509_crt_export) EACH(x509_crt_export2) \
    EACH(x509_crt_get_activation_time) EACH(x509_crt_get_dn3) EACH(x509_crt_get_dn_by_oid) \
    EACH(x509_crt_get_expiration_time) EACH(x509_crt_get_key_purpose_oid) \
    EACH(x509_crt_get_key_usage) EACH(x509_crt_get_subject_alt_name) EACH(x509_crt_import) \
    EACH(x509_crt_init) EACH(x509_crt_list_verify) EACH(x509_crt_set_activation_time) \
    EACH(x509_crt_set_dn) EACH(x509_crt_set_expiration_time) EACH(x509_crt_set_key) \
    EACH(x509_crt_set_serial) EACH(x509_crt_set_version) EACH(x509_crt_sign2) \
    EACH(x509_privkey_deinit) EACH(x509_privkey_export) EACH(x509_privkey_generate) \
    EACH(x509_privkey_init)

#define GCRY_FUNCTIONS(EACH) \
    EACH(check_version) EACH(cipher_authenticate) EACH(cipher_checktag) EACH(cipher_close) \
    EACH(cipher_ctl) EACH(cipher_decrypt) EACH(cipher_encrypt) EACH(cipher_gettag) \
    EACH(cipher_open) EACH(cipher_setiv) EACH(cipher_setkey) EACH(control)
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DECLARE_GNU(name)  __typeof__(gnutls_##name) *name;
#define DECLARE_GCRY(name) __typeof__(gcry_##name) *name;
/* NOLINTEND(bugprone-macro-parentheses) */

extern struct gnu_functions {
    GNU_FUNCTIONS(DECLARE_GNU)
} gnu;

extern struct gcry_functions {
    GCRY_FUNCTIONS(DECLARE_GCRY)
} gcry;
