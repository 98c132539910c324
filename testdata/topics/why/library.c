/* Defines one function and calls another, both named by the build. */
#ifdef CALLS
void CALLS(void);
void DEFINES(void) { CALLS(); }
#else
void DEFINES(void) {}
#endif
