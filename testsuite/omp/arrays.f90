! arrays.f90 - a Fortran program keeps arrays in pinned memory.  With -fdefault-integer-8 it
! reaches the library through other names.
program arrays
  use, intrinsic :: iso_c_binding
  use omp_lib
  implicit none

  interface
    logical(c_bool) function is_locked(address, bytes) bind(c)
      import :: c_bool, c_ptr, c_size_t
      type(c_ptr), value :: address
      integer(c_size_t), value :: bytes
    end function
  end interface

  integer, parameter :: n = 10000
  integer(c_size_t), parameter :: bytes = 8 * n
  integer(omp_allocator_handle_kind) :: pinned
  type(omp_alloctrait) :: traits(2)
  real(c_double), pointer :: values(:)
  real(c_double), target :: scratch(16)
  type(c_ptr) :: block
  integer :: locked

  traits(1) = omp_alloctrait(omp_atk_alignment, 1024)
  traits(2) = omp_alloctrait(omp_atk_pinned, omp_atv_true)
  pinned = omp_init_allocator(omp_default_mem_space, 2, traits)

  block = omp_alloc(bytes, pinned)
  call expect(logical(is_locked(block, bytes)), 'omp_alloc')
  call expect(mod(transfer(block, 0_c_intptr_t), 1024_c_intptr_t) == 0, 'alignment')
  call c_f_pointer(block, values, [n])
  values = 2
  block = omp_realloc(block, 2 * bytes, omp_null_allocator, omp_null_allocator)
  call c_f_pointer(block, values, [n])
  call expect(logical(is_locked(block, 2 * bytes)) .and. nint(sum(values)) == 2 * n, 'omp_realloc')
  call omp_free(block, pinned)

  locked = 0
  !$omp parallel num_threads(2) private(scratch) allocate(pinned: scratch) reduction(+: locked)
  if (is_locked(c_loc(scratch), c_sizeof(scratch))) locked = locked + 1
  !$omp end parallel
  call expect(locked == 2, 'the allocate clause')

  call omp_set_default_allocator(pinned)
  call expect(omp_get_default_allocator() == pinned, 'omp_get_default_allocator')
  block = omp_calloc(1_c_size_t, bytes, omp_null_allocator)
  call expect(logical(is_locked(block, bytes)), 'the default allocator')
  call omp_free(block, omp_null_allocator)
  call omp_set_default_allocator(omp_default_mem_alloc)

  ! The runtime gives the next allocator the address of the destroyed one.
  call omp_destroy_allocator(pinned)
  pinned = omp_init_allocator(omp_default_mem_space, 1, traits)
  block = omp_alloc(bytes, pinned)
  call expect(.not. logical(is_locked(block, bytes)), 'an allocator that is not pinned')
  call omp_free(block, pinned)
  call omp_destroy_allocator(pinned)
  print '(a)', 'locked'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what

    if (holds) return
    print '(2a)', 'wrong: ', what
    error stop
  end subroutine

end program
