/* table.h - the driver's entry points that we wrap.
 *
 * X(name, handler, roles, has a per-thread default stream).  There is a role for each parameter:
 *
 *   r w   a source or destination that may be host memory     n   their size in bytes
 *   R W N arrays of those three                               c   the length of the arrays
 *   2 3   a CUDA_MEMCPY2D; a CUDA_MEMCPY3D or its peer form   s   the stream
 *   o O   a CUDA_MEMCPY3D_BATCH_OP; an array of them          F G a memset node; any node
 *   a A   any other address; an array of them                 x   a context, or where it goes
 *   d     a device                                            -   anything else
 *   t T   a CUmemcpyAttributes; an array of them, then their first indices and their number
 *
 * The copies and queries of before CUDA 3.2, whose device pointers have 32 bits, count as unknown.
 */
#ifndef PIN_ON_USE_TABLE_H
#define PIN_ON_USE_TABLE_H

/* clang-format off */
#define ONCE(X, name, handler, roles) X(name, handler, roles, false)
#define PTDS(X, name, handler, roles) ONCE(X, name, handler, roles) X(name##_ptds, handler, roles, true)
#define PTSZ(X, name, handler, roles) ONCE(X, name, handler, roles) X(name##_ptsz, handler, roles, true)

#define ENTRIES(X) \
	PTDS(X, cuMemcpy, copy, "wrn") \
	PTDS(X, cuMemcpyHtoD_v2, copy, "arn") \
	PTDS(X, cuMemcpyDtoH_v2, copy, "wan") \
	PTDS(X, cuMemcpyHtoA_v2, copy, "--rn") \
	PTDS(X, cuMemcpyAtoH_v2, copy, "w--n") \
	PTDS(X, cuMemcpy2D_v2, copy, "2") \
	PTDS(X, cuMemcpy2DUnaligned_v2, copy, "2") \
	PTDS(X, cuMemcpy3D_v2, copy, "3") \
	PTDS(X, cuMemcpy3DPeer, copy, "3") \
	PTSZ(X, cuMemcpyAsync, copy, "wrns") \
	PTSZ(X, cuMemcpyHtoDAsync_v2, copy, "arns") \
	PTSZ(X, cuMemcpyDtoHAsync_v2, copy, "wans") \
	PTSZ(X, cuMemcpyHtoAAsync_v2, copy, "--rns") \
	PTSZ(X, cuMemcpyAtoHAsync_v2, copy, "w--ns") \
	PTSZ(X, cuMemcpy2DAsync_v2, copy, "2s") \
	PTSZ(X, cuMemcpy3DAsync_v2, copy, "3s") \
	PTSZ(X, cuMemcpy3DPeerAsync, copy, "3s") \
	PTSZ(X, cuMemcpyBatchAsync, batch, "WRNcT---s") \
	PTSZ(X, cuMemcpyBatchAsync_v2, batch, "WRNcT--s") \
	PTSZ(X, cuMemcpy3DBatchAsync, batch, "cO--s") \
	PTSZ(X, cuMemcpy3DBatchAsync_v2, batch, "cO-s") \
	PTSZ(X, cuMemcpyWithAttributesAsync, batch, "wrnts") \
	PTSZ(X, cuMemcpy3DWithAttributesAsync, batch, "o-s") \
	\
	PTDS(X, cuMemcpyDtoD_v2, leave_alone, "aa-") \
	PTDS(X, cuMemcpyDtoA_v2, leave_alone, "--a-") \
	PTDS(X, cuMemcpyAtoD_v2, leave_alone, "a---") \
	PTDS(X, cuMemcpyPeer, leave_alone, "a-a--") \
	PTSZ(X, cuMemcpyDtoDAsync_v2, leave_alone, "aa-s") \
	PTSZ(X, cuMemcpyPeerAsync, leave_alone, "a-a--s") \
	PTDS(X, cuMemsetD8_v2, leave_alone, "a--") \
	PTDS(X, cuMemsetD16_v2, leave_alone, "a--") \
	PTDS(X, cuMemsetD32_v2, leave_alone, "a--") \
	PTDS(X, cuMemsetD2D8_v2, leave_alone, "a----") \
	PTDS(X, cuMemsetD2D16_v2, leave_alone, "a----") \
	PTDS(X, cuMemsetD2D32_v2, leave_alone, "a----") \
	PTSZ(X, cuMemsetD8Async, leave_alone, "a--s") \
	PTSZ(X, cuMemsetD16Async, leave_alone, "a--s") \
	PTSZ(X, cuMemsetD32Async, leave_alone, "a--s") \
	PTSZ(X, cuMemsetD2D8Async, leave_alone, "a----s") \
	PTSZ(X, cuMemsetD2D16Async, leave_alone, "a----s") \
	PTSZ(X, cuMemsetD2D32Async, leave_alone, "a----s") \
	ONCE(X, cuMemAdvise, leave_alone, "a---") \
	ONCE(X, cuMemAdvise_v2, leave_alone, "a---") \
	PTSZ(X, cuMemPrefetchAsync, leave_alone, "a--s") \
	PTSZ(X, cuMemPrefetchAsync_v2, leave_alone, "a---s") \
	PTSZ(X, cuMemPrefetchBatchAsync, leave_alone, "A-c----s") \
	PTSZ(X, cuMemDiscardBatchAsync, leave_alone, "A-c-s") \
	PTSZ(X, cuMemDiscardAndPrefetchBatchAsync, leave_alone, "A-c----s") \
	PTSZ(X, cuStreamAttachMemAsync, leave_alone, "sa--") \
	ONCE(X, cuPointerSetAttribute, leave_alone, "--a") \
	ONCE(X, cuGraphAddMemcpyNode, leave_alone, "----3-") \
	ONCE(X, cuGraphMemcpyNodeSetParams, leave_alone, "-3") \
	ONCE(X, cuGraphExecMemcpyNodeSetParams, leave_alone, "--3-") \
	ONCE(X, cuGraphAddMemsetNode, leave_alone, "----F-") \
	ONCE(X, cuGraphMemsetNodeSetParams, leave_alone, "-F") \
	ONCE(X, cuGraphExecMemsetNodeSetParams, leave_alone, "--F-") \
	ONCE(X, cuGraphAddNode, leave_alone, "----G") \
	ONCE(X, cuGraphAddNode_v2, leave_alone, "-----G") \
	ONCE(X, cuGraphNodeSetParams, leave_alone, "-G") \
	ONCE(X, cuGraphExecNodeSetParams, leave_alone, "--G") \
	\
	ONCE(X, cuPointerGetAttribute, get_attribute, "--a") \
	ONCE(X, cuPointerGetAttributes, get_attributes, "---a") \
	ONCE(X, cuMemGetAddressRange_v2, get_range, "--a") \
	ONCE(X, cuMemHostGetFlags, query, "-a") \
	ONCE(X, cuMemHostGetDevicePointer_v2, query, "-a-") \
	ONCE(X, cuMemHostUnregister, query, "a") \
	\
	ONCE(X, cuMemHostRegister, host_register, "an-") \
	ONCE(X, cuMemHostRegister_v2, host_register, "an-") \
	ONCE(X, cuMemHostAlloc, host_alloc, "-n-") \
	ONCE(X, cuMemAllocHost, legacy_host_alloc, "--") \
	ONCE(X, cuMemAllocHost_v2, host_alloc, "-n") \
	ONCE(X, cuMemFreeHost, host_free, "a") \
	\
	ONCE(X, cuCtxCreate, create, "x-d") \
	ONCE(X, cuCtxCreate_v2, create, "x-d") \
	ONCE(X, cuCtxCreate_v3, create, "x---d") \
	ONCE(X, cuCtxCreate_v4, create, "x--d") \
	ONCE(X, cuCtxDestroy, destroy, "x") \
	ONCE(X, cuCtxDestroy_v2, destroy, "x") \
	ONCE(X, cuCtxDetach, destroy, "x") \
	ONCE(X, cuDevicePrimaryCtxRetain, retain, "xd") \
	ONCE(X, cuDevicePrimaryCtxRelease, release, "d") \
	ONCE(X, cuDevicePrimaryCtxRelease_v2, release, "d") \
	ONCE(X, cuDevicePrimaryCtxReset, reset, "d") \
	ONCE(X, cuDevicePrimaryCtxReset_v2, reset, "d") \
	PTSZ(X, cuStreamBeginCapture, begin_capture, "s") \
	PTSZ(X, cuStreamBeginCapture_v2, begin_capture, "s-") \
	PTSZ(X, cuStreamBeginCaptureToGraph, begin_capture, "s-----") \
	PTSZ(X, cuStreamBeginCaptureToCig, begin_capture, "s-") \
	PTSZ(X, cuStreamBeginRecaptureToGraph, begin_capture, "s----") \
	PTSZ(X, cuStreamEndCapture, end_capture, "s-") \
	PTSZ(X, cuStreamEndCaptureToCig, end_capture, "s") \
	\
	PTSZ(X, cuLaunchKernel, launch, "--------s--") \
	PTSZ(X, cuLaunchKernelEx, launch, "----") \
	PTSZ(X, cuLaunchCooperativeKernel, launch, "--------s-") \
	ONCE(X, cuLaunchCooperativeKernelMultiDevice, launch, "---") \
	ONCE(X, cuLaunch, launch, "-") \
	ONCE(X, cuLaunchGrid, launch, "---") \
	ONCE(X, cuLaunchGridAsync, launch, "---s") \
	PTSZ(X, cuLaunchHostFunc, launch, "s--") \
	PTSZ(X, cuLaunchHostFunc_v2, launch, "s---") \
	PTSZ(X, cuGraphLaunch, launch, "-s") \
	PTSZ(X, cuStreamAddCallback, launch, "s---") \
	PTSZ(X, cuStreamWaitEvent, launch, "s--") \
	PTSZ(X, cuStreamWaitValue32, launch, "sa--") \
	PTSZ(X, cuStreamWaitValue32_v2, launch, "sa--") \
	PTSZ(X, cuStreamWaitValue64, launch, "sa--") \
	PTSZ(X, cuStreamWaitValue64_v2, launch, "sa--") \
	PTSZ(X, cuStreamBatchMemOp, launch, "s---") \
	PTSZ(X, cuStreamBatchMemOp_v2, launch, "s---") \
	PTSZ(X, cuWaitExternalSemaphoresAsync, launch, "---s") \
	\
	ONCE(X, cuGetProcAddress, get_address, "----") \
	ONCE(X, cuGetProcAddress_v2, get_address, "-----")
/* clang-format on */

#endif
