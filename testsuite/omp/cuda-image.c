/* cuda-image.c - give LLVM's offload library an image for sm_80 that has no code in it.
 *
 * That makes its CUDA plugin start the devices, with no CUDA toolkit to build a real one.  With
 * CUDA_FIRST it comes before the program's own images, and otherwise after them. */
#include <elf.h>
#include <stdlib.h>

enum { MACHINE_CUDA = 190, ABI_CUDA = 51, ABI_VERSION = 7, FLAGS_SM_80 = 0x500550 };

static struct {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2];
	char names[8];
} file = {
	.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				 EV_CURRENT, ABI_CUDA, ABI_VERSION },
		    .e_type = ET_EXEC,
		    .e_machine = MACHINE_CUDA,
		    .e_version = EV_CURRENT,
		    .e_shoff = sizeof(Elf64_Ehdr),
		    .e_flags = FLAGS_SM_80,
		    .e_ehsize = sizeof(Elf64_Ehdr),
		    .e_shentsize = sizeof(Elf64_Shdr),
		    .e_shnum = 2,
		    .e_shstrndx = 1 },
	.sections[1] = { .sh_type = SHT_STRTAB,
			 .sh_offset = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Shdr),
			 .sh_size = 8 },
};

static char no_entries[1];

static struct image {
	void *start, *end, *first_entry, *last_entry;
} image = { &file, &file + 1, no_entries, no_entries };

static struct images {
	int count;
	struct image *images;
	void *first_entry, *last_entry;
} images = { 1, &image, no_entries, no_entries };

void __tgt_register_lib(struct images *);
void __tgt_unregister_lib(struct images *);

static void withdraw(void)
{
	__tgt_unregister_lib(&images);
}

#ifdef CUDA_FIRST
__attribute__((constructor(0)))
#else
__attribute__((constructor))
#endif
static void
offer(void)
{
	__tgt_register_lib(&images);
	atexit(withdraw);
}
