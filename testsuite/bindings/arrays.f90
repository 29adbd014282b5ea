! arrays.f90 - the Fortran module.  Its argument is the state that pinned memory should have.
program arrays
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use pinalloc
  implicit none
  character(20) :: argument
  character(300) :: why
  integer :: pinned, stat

  call get_command_argument(1, argument)
  pinned = merge(pin_state_device, pin_state_locked, argument == 'device')
  if (argument == 'fail') call fail_without_stat
  call try_shapes
  call try_derived_type
  call try_failures
  call try_traits
  call try_registering
  call try_segments
  if (argument == 'device') call try_holds
  if (argument == 'no-device') call try_stream_without_device
  print '(a)', 'good'

contains

  subroutine must(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what

    if (.not. condition) error stop what
  end subroutine

  subroutine try_segments
    type(pin_segment) :: window, again
    real(real64), pointer :: field(:, :), same(:)
    character(200) :: path

    call get_environment_variable('WINDOW', path)
    call pin_segment_open(window, 8 * 600, path=path)
    call c_f_pointer(pin_segment_base(window), field, [20, 30])
    field = 2
    call pin_segment_open(again, path=path, traits=[pin_trait(pin_atk_background, pin_atv_true)])
    call pin_segment_wait(again)
    call c_f_pointer(pin_segment_base(again), same, [pin_segment_size(again) / 8])
    call must(nint(sum(same)) == 1200 .and. pin_segment_pinned(again) == 4800, 'one file twice')
    call must(pin_state(field(20, 30)) == pinned, 'a segment is pinned')
    call pin_segment_close(again)
    call pin_segment_close(window)
    call pin_segment_open(window, 100_int64)
    call must(pin_segment_size(window) == 100, 'a private segment')
    call pin_segment_close(window)
    call pin_segment_wait(window, stat=stat)
    call must(stat /= 0 .and. pin_segment_size(window) == 0, 'a closed segment')
    call pin_segment_open(window, path='absent', stat=stat, errmsg=why)
    call must(stat == 2 .and. index(why, 'absent') > 0, 'a missing file')
  end subroutine

  subroutine try_shapes
    real(real64), pointer, contiguous :: cube(:, :, :)
    integer(int8), pointer :: bytes(:)
    complex(real64), pointer :: waves(:, :)
    logical, pointer :: flags(:, :, :, :, :, :, :)
    logical(c_bool), pointer :: nothing(:, :)

    call pin_allocate(cube, [4, 5, 6], lbounds=[-1, 0, 10])
    call must(all(lbound(cube) == [-1, 0, 10]) .and. all(ubound(cube) == [2, 4, 15]), 'bounds')
    cube = 2
    call must(nint(sum(cube)) == 240 .and. pin_state(cube(2, 4, 15)) == pinned, 'cube')
    call pin_allocate(bytes, 1000_int64, 0)
    call must(lbound(bytes, 1) == 0 .and. size(bytes) == 1000, 'plain numbers')
    call pin_allocate(waves, [300_int64, 200_int64], stat=stat)
    waves = (1, -1)
    call must(stat == 0 .and. pin_state(waves(300, 200)) == pinned, 'waves')
    call pin_allocate(flags, [2, 2, 2, 2, 2, 2, 3])
    flags = .true.
    call must(count(flags) == 192 .and. all(lbound(flags) == 1), 'rank 7')
    call pin_allocate(nothing, [5, -2])
    call must(associated(nothing) .and. all(shape(nothing) == [5, 0]), 'empty')
    call pin_deallocate(cube)
    call pin_deallocate(bytes)
    call pin_deallocate(waves, stat=stat)
    call pin_deallocate(flags)
    call pin_deallocate(nothing)
    call must(stat == 0 .and. .not. (associated(cube) .or. associated(nothing)), 'deallocated')
    call must(pin_trim() >= 300 * 200 * 16, 'trim')
  end subroutine

  subroutine try_failures
    real, pointer :: whole(:, :), part(:, :), line(:)

    why = 'untouched'
    call pin_allocate(whole, [10, 10], stat=stat, errmsg=why)
    call must(stat == 0 .and. why == 'untouched', 'errmsg after success')
    part => whole(:, 2:)
    call pin_deallocate(part, stat=stat, errmsg=why)
    call must(stat > 0 .and. associated(part) .and. index(why, 'whole array') > 0, 'section')
    part => whole(::2, :)
    call pin_deallocate(part, stat=stat)
    call must(stat > 0, 'strided section')
    part => whole
    call pin_deallocate(whole)
    call pin_deallocate(part, stat=stat)
    call must(stat > 0, 'twice')
    call pin_deallocate(whole, stat=stat)
    call must(stat > 0, 'null')
    allocate (line(5))
    call pin_deallocate(line, stat=stat)
    call must(stat > 0, 'foreign')
    deallocate (line)
    call pin_allocate(whole, [10], stat=stat, errmsg=why)
    call must(stat > 0 .and. .not. associated(whole) .and. index(why, 'rank') > 0, 'rank')
    call pin_allocate(whole, [huge(1_int64), 4_int64], stat=stat, errmsg=why)
    call must(stat > 0 .and. index(why, 'overflows') > 0, 'overflow')
  end subroutine

  subroutine try_traits
    type(pin_allocator) :: small
    real, pointer :: array(:), more(:)

    call pin_init_allocator(small, [pin_trait(pin_atk_alignment, 3)], stat, why)
    call must(stat > 0 .and. index(why, 'alignment') > 0, 'bad trait')
    call pin_init_allocator(small, [pin_trait(pin_atk_alignment, 4096), pin_trait(pin_atk_pool_size, 5000)])
    call pin_allocate(array, 1000, allocator=small)
    call must(modulo(transfer(c_loc(array), 0_c_intptr_t), 4096_c_intptr_t) == 0, 'alignment')
    call pin_allocate(more, 1000, allocator=small, stat=stat, errmsg=why)
    call must(stat > 0 .and. index(why, 'pool_size') > 0, 'pool_size')
    call pin_destroy_allocator(small)
  end subroutine

  subroutine try_registering
    real(real64), allocatable, target :: own(:, :)

    allocate (own(100, 100), source=1.0_real64)
    call pin_register(own)
    call must(pin_state(own(100, 100)) == pinned, 'registered')
    call pin_unregister(own)
    call must(pin_state(own) == pin_state_unknown, 'unregistered')
    call pin_unregister(own, stat)
    call must(stat > 0, 'unregistered twice')
    block
      type point
        real :: x, y
      end type
      type(point), target, save :: points(1000)

      call pin_register(points%x, stat)
      call must(stat > 0, 'a component is not contiguous')
    end block
    call pin_register(own(::2, :), stat, why)
    call must(stat > 0 .and. index(why, 'contiguous') > 0, 'strided')
  end subroutine

  subroutine try_holds
    interface
      integer(c_int) function retain(context, device) bind(c, name='cuDevicePrimaryCtxRetain')
        import
        type(c_ptr), intent(out) :: context
        integer(c_int), value :: device
      end function
      integer(c_int) function set_current(context) bind(c, name='cuCtxSetCurrent')
        import
        type(c_ptr), value :: context
      end function
    end interface
    real, pointer :: array(:)
    type(c_ptr) :: context

    call must(retain(context, 0_c_int) == 0, 'context')
    call must(set_current(context) == 0, 'current')
    call pin_allocate(array, 100000)
    call pin_hold(array, 0, 'absent', stat, why)
    call must(stat > 0 .and. index(why, 'absent') > 0, 'no plugin')
    call pin_hold(array(500:), 0)
    call pin_deallocate(array, stream=0_c_intptr_t)
    call pin_wait_holds
    call must(pin_trim() >= 400000, 'after the holds')
  end subroutine

  subroutine try_derived_type
    type particle
      real(real64) :: position(3)
      integer :: id
    end type
    type(particle), pointer, contiguous :: particles(:), grid(:, :)
    type(c_ptr) :: block

    call c_f_pointer(pin_storage(storage_size(particles), 10000), particles, [10000])
    call c_f_pointer(pin_storage(storage_size(grid), [30, 20]), grid, [30, 20])
    particles = particle([1, 2, 3], 4)
    grid = particle(0, 5)
    call must(sum(particles%id) == 40000 .and. sum(grid%id) == 3000, 'particles')
    call must(pin_state(particles(10000)) == pinned .and. pin_state(grid(30, 20)) == pinned, 'their state')
    call pin_free_storage(c_loc(particles(2)), stat=stat, errmsg=why)
    call must(stat /= 0 .and. index(why, 'whole array') > 0, 'part of the particles')
    call pin_free_storage(c_loc(particles))
    call pin_free_storage(c_loc(grid))
    call must(pin_trim() >= 10000 * 32, 'particles trimmed')
    block = pin_storage(storage_size(grid), [huge(1_int64), 2_int64], stat=stat)
    call must(stat /= 0 .and. .not. c_associated(block), 'too many particles')
  end subroutine

  ! No work can be pending, so each array is free at once.
  subroutine try_stream_without_device
    real, pointer :: array(:)
    integer :: round

    do round = 1, 32
      call pin_allocate(array, 2**18)
      call pin_deallocate(array, stream=0)
    end do
    call must(pin_trim() >= 2**20, 'without a device')
  end subroutine

  subroutine fail_without_stat
    real, pointer :: array(:)

    call pin_allocate(array, 2_int64**42)
  end subroutine
end program
