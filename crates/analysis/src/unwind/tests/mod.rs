mod frame_pointers;
mod waits;
