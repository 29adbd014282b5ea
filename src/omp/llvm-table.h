/* llvm-table.h - enter our regions in LLVM's own table of locked memory.
 *
 * On AMD's GPUs, LLVM copies directly only what that table has.  It stages other small copies, and
 * locks the memory anew for each large one.  So the table is attached as a plugin, named "llvm". */
#ifndef PIN_OMP_LLVM_TABLE_H
#define PIN_OMP_LLVM_TABLE_H

/* Before a request for pinned memory.  From then on the table follows LLVM's devices. */
void pin_omp_llvm_table_want(void);

/* For after the devices have changed, and for before they end. */
void pin_omp_llvm_table_follow(void);
void pin_omp_llvm_table_leave(void);

#endif
