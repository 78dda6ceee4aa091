// CUPTI's header includes the runtime's file of this name but uses none of it. That one needs the compiler's wheel.
