#include "shapes.hpp"

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <vector>

struct Square : Shape {
    long side;
    explicit Square(long length) : side(clamped(length, 9L)) {
        if (length == 13)
            throw std::invalid_argument("unlucky");
    }
    long area() const override {
        return squared(side);
    }
};

static struct Lifetime {
    Lifetime() {
        std::printf("%ld\n", squared(2));
    }
} before_main;

int main() {
    std::vector<std::unique_ptr<Shape>> shapes;
    for (long i = 0; i < 20; i++) {
        try {
            shapes.push_back(std::make_unique<Square>(i));
        } catch (const std::invalid_argument &) {
            continue;
        }
    }
    long total = sum_of_squares(30);
    for (const auto &shape : shapes)
        total += shape->area();
    std::printf("%ld %g\n", total, clamped(2.5, 2.0));
}
