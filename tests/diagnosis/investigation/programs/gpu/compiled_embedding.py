"""Trains a compiled bag-of-words model, whose embedding is deterministic without `torch.compile`."""

import torch


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = torch.nn.Embedding(32, 16), torch.nn.Linear(16, 4, bias=False)

    def forward(self, tokens):
        scale = 0.25
        vectors = self.words(tokens)
        return self.head(vectors * scale)


torch.manual_seed(0)
tokens, labels = torch.randint(32, (8192,)).cuda(), torch.randint(4, (8192,)).cuda()
model = Classifier().cuda()
compiled = torch.compile(model)
optimizer = torch.optim.SGD(model.parameters(), 0.5)
for epoch in range(2):
    loss = torch.nn.functional.cross_entropy(compiled(tokens), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"epoch {epoch}: loss={loss.item():.4f}")
torch.save(model.state_dict(), "classifier.pt")
