// read_image FILE SYMBOL ARCH prints the PTX that the injected library would have reviewed, or else why it has none.
#include <iostream>

#include "injection/exact/images.h"

int main(int, char** words) {
  Image image(contents_of(words[1])->c_str());
  const std::string* ptx = image.ptx_of(words[2], atoi(words[3]));
  std::cout << (!ptx ? "no PTX" : Image::may_add_floats(words[2], *ptx) ? *ptx : "no float atomics");
}
