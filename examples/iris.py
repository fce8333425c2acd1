"""Fisher's irises, by their five nearest neighbours."""

from sklearn.datasets import load_iris
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split

from nearleaf import KNeighborsClassifier

iris = load_iris()
X_train, X_test, y_train, y_test = train_test_split(iris.data, iris.target, test_size=0.25, random_state=33)

model = KNeighborsClassifier(n_neighbors=5, scale="standard").fit(X_train, y_train)
predicted = model.predict(X_test)

print(f"Correct: {(predicted == y_test).sum()} of {len(y_test)} ({model.score(X_test, y_test):.4f})")
print(classification_report(y_test, predicted, target_names=iris.target_names))
