// Inline functions and templates, of which each object file has a copy.
struct Shape {
    virtual ~Shape() = default;
    virtual long area() const = 0;
};

template <typename Number> Number clamped(Number value, Number limit) {
    return value > limit ? limit : value;
}

inline long squared(long side) {
    return side * side;
}

long sum_of_squares(long count);
