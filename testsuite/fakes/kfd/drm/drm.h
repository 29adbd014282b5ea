/* linux/kfd_ioctl.h includes this header, which Debian keeps elsewhere, for these types alone. */
#include <linux/types.h>
