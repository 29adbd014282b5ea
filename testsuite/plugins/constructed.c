/* constructed.c - a library whose constructor is the test's, and so runs under the loader's lock.
 */
void in_constructor(void);

static __attribute__((constructor)) void construct(void)
{
	in_constructor();
}
