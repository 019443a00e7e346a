// What Python calls for each kernel: the codes of its arguments' types, and host::launch.

namespace host {

template <typename Type> constexpr char code = '?';
template <> constexpr char code<float> = 'f';
template <> constexpr char code<unsigned> = 'I';
template <> constexpr char code<float*> = 'x';
template <> constexpr char code<int*> = 'y';
template <> constexpr char code<unsigned*> = 'z';
template <> constexpr char code<unsigned char*> = 'w';
template <typename Type> constexpr char code<const Type*> = code<Type*> - 'a' + 'A';

template <typename... Types> static const char* types(void (*)(Types...)) {
    static const char codes[] = {code<Types>..., 0};
    return codes;
}
template <typename... Types> static auto places(void (*)(Types...)) {
    return std::index_sequence_for<Types...>();
}

}  // namespace host

#define EXPORT(kernel)                                                                             \
    extern "C" {                                                                                   \
    const char* types_##kernel = host::types(kernel);                                              \
    int launch_##kernel(unsigned blocks, unsigned threads, int backwards, void** arguments) {      \
        return host::launch(kernel, blocks, threads, backwards, arguments, host::places(kernel));  \
    }                                                                                              \
    }
