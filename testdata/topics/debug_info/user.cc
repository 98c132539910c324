// A second unit with the type, so that dwz has something to share.
#include "job.h"
int first_of(queue::job j) { return j.first; }
