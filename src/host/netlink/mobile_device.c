/* Reads a link's type, driver and USB vendor from sysfs. Asking the driver by ethtool would wake a
 * suspended device, and wait for it. */
#include "mobile_device.h"

#include "dtlsvpn/base/error.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each list has a space around every word. */
static const char mobile_types[] = " wwan bluetooth ";
static const char mobile_drivers[] = " rndis_host ipheth cdc_mbim qmi_wwan qmi_wwan_q GobiNet "
                                     "huawei_cdc_ncm sierra_net hso kalmia lg-vl600 mhi_net ";
/* Phones and modems use these too, but so do docks and plain Ethernet adapters. */
static const char shared_drivers[] = " cdc_ether cdc_ncm ";

static const unsigned mobile_vendors[] = {
    0x04e8, /* Samsung */
    0x05c6, /* Qualcomm */
    0x0bb4, /* HTC */
    0x0e8d, /* MediaTek */
    0x0fce, /* Sony Mobile */
    0x1004, /* LG */
    0x1199, /* Sierra Wireless */
    0x12d1, /* Huawei */
    0x1410, /* Novatel */
    0x1546, /* u-blox */
    0x1782, /* Spreadtrum */
    0x18d1, /* Google */
    0x19d2, /* ZTE */
    0x1bbb, /* Alcatel */
    0x1bc7, /* Telit */
    0x1e0e, /* SIMCom */
    0x22b8, /* Motorola */
    0x22d9, /* OPPO */
    0x2717, /* Xiaomi */
    0x2a70, /* OnePlus */
    0x2ae5, /* Fairphone */
    0x2c7c, /* Quectel */
    0x2cb7, /* Fibocom */
    0x2d95, /* vivo */
    0x2e04, /* HMD */
};

/* What a uevent file says. A field that it lacks is empty. */
struct uevent {
    char index[16];
    char type[32];
    char driver[32];
    char product[32]; /* VENDOR/PRODUCT/REVISION in hex, for USB */
};

static struct uevent read_uevent(const char *link, const char *file_name)
{
    struct uevent uevent = {0};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/%s", link, file_name);
    FILE *file = fopen(path, "re");
    if (!file)
        return uevent;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        sscanf(line, "IFINDEX=%15s", uevent.index);
        sscanf(line, "DEVTYPE=%31s", uevent.type);
        sscanf(line, "DRIVER=%31s", uevent.driver);
        sscanf(line, "PRODUCT=%31s", uevent.product);
    }
    fclose(file);
    return uevent;
}

static bool is_listed(const char *list, const char *word)
{
    char spaced[sizeof((struct uevent){0}.driver) + 2];
    snprintf(spaced, sizeof spaced, " %s ", word);
    return strstr(list, spaced) != NULL;
}

static bool has_mobile_vendor(const struct uevent *device)
{
    unsigned long vendor = strtoul(device->product, NULL, 16);
    for (size_t i = 0; i < COUNT_OF(mobile_vendors); i++)
        if (mobile_vendors[i] == vendor)
            return true;
    return false;
}

/* sysfs shows the namespace of whoever mounted it, where the name may be another device's. */
bool link_is_mobile_device(const char *name, unsigned index)
{
    struct uevent link = read_uevent(name, "uevent");
    if (strtoul(link.index, NULL, 10) != index)
        return false;
    if (is_listed(mobile_types, link.type))
        return true;
    struct uevent device = read_uevent(name, "device/uevent");
    return is_listed(mobile_drivers, device.driver) ||
           (is_listed(shared_drivers, device.driver) && has_mobile_vendor(&device));
}
