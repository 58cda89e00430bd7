// Clang includes this cuRAND header in every CUDA file that it parses. Upsweep does not use or
// install cuRAND, so tidy.py supplies an empty one.
