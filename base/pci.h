// What the kernel knows of a PCI device. Reading it calls no driver.
#pragma once

#define PCI_DEVICES "/sys/bus/pci/devices"

// The decimal or hexadecimal number that the device's file `name` starts with, or -1. See PCI_DEVICES.
double pci_number(const char *devices, const char *address, const char *name);
