! fortran_array.f90 - a pinned array with a halo.
!
!   gfortran $(pkg-config --variable=fortran pinalloc) fortran_array.f90 $(pkg-config --libs pinalloc)
program fortran_array
  use pinalloc
  implicit none
  real, pointer, contiguous :: field(:, :)

  call pin_allocate(field, [258, 130], lbounds=[0, 0])
  field = 0
  field(1:256, 1:128) = 0.5
  print '(a, l1, a, i0)', 'pinned: ', pin_state(field) >= pin_state_locked, ', sum ', nint(sum(field))
  call pin_deallocate(field)
end program
