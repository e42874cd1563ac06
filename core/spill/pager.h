#include <stddef.h>
#include <stdint.h>

// Maps a file with no page accessible, and from then on opens the pages that are touched. It
// returns 0 or an errno, and succeeds at most once in a process.
int tw_pager_start(int fd, size_t size, size_t room, void **base);

// Sets the most bytes that may be open, and returns once no more are.
void tw_pager_set_room(size_t room);

// These count the bytes that were ever opened, and closed again.
uint64_t tw_pager_opened(void);
uint64_t tw_pager_closed(void);
