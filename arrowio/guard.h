// Makes an exported ArrowArray safe to release in a forked child, where a call into Go would hang.
void guard_release(void *array);
