// Forwards to the new path until nothing includes this one.
#include "Support/Cache.h"
