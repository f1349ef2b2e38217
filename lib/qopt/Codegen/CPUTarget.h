// Forwards to the new path until nothing includes this one.
#include "qopt/Target/CPUTarget.h"
